"""The notebook host: it passes the viewer's requests to a session."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import anywidget
import pandas as pd
import traitlets

from .session import Session

_STATIC = Path(__file__).parent / "static"


class Explorer(anywidget.AnyWidget):
    """The widget that `cf.explore` returns."""

    _esm = (_STATIC / "widget.js").read_text(encoding="utf-8")
    _css = (_STATIC / "viewer.css").read_text(encoding="utf-8")
    _manifest = traitlets.Dict().tag(sync=True)
    _early = traitlets.Dict().tag(sync=True)
    _names: Any = traitlets.List().tag(sync=True)

    selection = traitlets.Instance(pd.Series, read_only=True)
    """Whether each cell is selected, by barcode. `observe(callback, "selection")` reports every change."""

    def __init__(self, session: Session, title: str) -> None:
        catalogue = session.catalogue
        early = {name: session.array(name) for name in catalogue.opening_arrays()}
        super().__init__(_manifest=catalogue.manifest(title), _early=early)
        self._session = session
        self._select(None)
        self.on_msg(self._answer)

    def __repr__(self) -> str:
        return f"Explorer of {len(self.selection):,} cells"

    @property
    def contrast(self) -> pd.DataFrame | None:
        """Every feature's statistics from the last lasso or comparison, as `get.contrast` gives them."""
        return self._session.last_contrast

    def _select(self, cells: str | None) -> None:
        self.set_trait("selection", pd.Series(self._session.mask(cells), self._session.barcodes, name="selected"))

    def _name(self, names: list[dict[str, Any]]) -> None:
        self._session.rename(self._names, names)
        self._names = names

    def _answer(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        session = self._session
        handlers: dict[str, Any] = {
            "array": session.array,
            "search": session.search,
            "features": session.features,
            "contrast": session.contrast,
            "drill_down": session.drill_down,
            "select": self._select,
            "name": self._name,
        }
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                session.require_same_cells()
                result = handlers[message["request"]](**message["details"])
        except Exception as error:  # noqa: BLE001 - the viewer waits for a reply, and the user looks nowhere else
            is_ours = isinstance(error, KeyError | ValueError) and error.args
            self.send({"id": message["id"], "error": str(error.args[0]) if is_ours else repr(error)})
        else:
            said = " ".join(dict.fromkeys(str(one.message) for one in caught if one.category is UserWarning))
            self.send({"id": message["id"], "result": result, "warning": said})
