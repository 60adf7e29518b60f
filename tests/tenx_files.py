"""Small files in Cell Ranger's formats."""

import gzip
import io

import h5py
import numpy as np
from scipy import sparse
from scipy.io import mmwrite


def write_folder(folder, counts, barcodes, features, *, prefix="", ending=".gz", name="features.tsv"):
    """`features` holds a row of text for each column of `counts`."""
    folder.mkdir(parents=True, exist_ok=True)
    matrix = io.BytesIO()
    mmwrite(matrix, sparse.coo_matrix(counts).T.astype(int))
    contents = {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": "".join(f"{barcode}\n" for barcode in barcodes).encode(),
        name: "".join("\t".join(row) + "\n" for row in features).encode(),
    }
    for file, content in contents.items():
        (folder / f"{prefix}{file}{ending}").write_bytes(gzip.compress(content, 1) if ending else content)
    return folder


def write_h5(path, counts, barcodes, features):
    counts = sparse.csr_matrix(counts).astype(np.int32)
    ids, names, types = np.array(features, dtype="S").T
    parts = {"data": counts.data, "indices": counts.indices, "indptr": counts.indptr, "shape": counts.shape[::-1]}
    parts |= {"barcodes": np.array(barcodes, dtype="S"), "features/id": ids, "features/name": names}
    parts |= {"features/feature_type": types, "features/genome": np.full(len(ids), b"GRCh38")}
    with h5py.File(path, "w") as file:
        for name, values in parts.items():
            file[f"matrix/{name}"] = values
    return path
