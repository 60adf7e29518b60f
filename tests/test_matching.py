import numpy as np
import pandas as pd
import pytest

from cellfathom.store.matching import match_features

IDS = [f"ENSG{number:011}" for number in (7, 19, 23, 40)]
SYMBOLS = ["CD4", "HLA-DRA", "AL627309.1", "AL627309.2"]
PANEL = ["CD3", "CD4", "CD45", "CD45RA", "HLA-DR", "PD-1", "TIGIT"]


def var(names, **columns):
    return pd.DataFrame(columns, index=pd.Index(names).astype(str))


def matches(new, old, kind="rna"):
    return match_features(
        *(side if isinstance(side, pd.DataFrame) else var(side) for side in (new, old)), kind
    ).tolist()


@pytest.mark.parametrize(
    "other",
    [
        var(IDS),
        var([f"{name}.{version}" for version, name in enumerate(IDS, 9)]),
        var([name.capitalize() for name in SYMBOLS]),
        var([name.replace("-", ".") for name in SYMBOLS]),
        var(range(4), feature_name=pd.Categorical(SYMBOLS)),
        var(list("abcd"), ensembl_id=IDS),
        var(list("abcd"), Symbol=[name.lower() for name in SYMBOLS]),
    ],
)
def test_genes_match_by_any_of_their_names_on_either_side(other):
    cell_ranger = var(SYMBOLS, gene_ids=IDS).iloc[[2, 0, 3, 1]]
    assert matches(cell_ranger, other) == [2, 0, 3, 1]
    assert matches(other, cell_ranger) == [1, 3, 0, 2]


def test_ids_count_for_more_than_symbols():
    assert matches(var(["TBCE", "TBCE-1"], gene_ids=IDS[:2]), var(["TBCE", "TBCE-1"], gene_ids=IDS[1::-1])) == [1, 0]


def test_row_numbers_are_no_names():
    assert matches(var(range(3), gene_name=list("abc")), var(range(3), gene_name=list("cxa"))) == [2, -1, 0]


@pytest.mark.parametrize(
    "pattern",
    ["{}_TotalSeqB", "prot_{}", "ADT-{}", "anti-human_{}_TotalSeq-C", "Hu.{}", "{}|pAbO", "my_lab:{}.run7", "{}-1"],
)
def test_antibodies_match_whatever_their_prefix_or_suffix(pattern):
    decorated = [pattern.format(name) for name in PANEL]
    assert matches(decorated, PANEL[::-1], "protein") == list(range(7))[::-1]
    assert matches([f"adt_{name.lower().replace('-', '')}" for name in PANEL], decorated, "protein") == list(range(7))


def test_antibodies_match_without_their_clones():
    assert matches(["CD4_RPA.T4", "A0034_CD3_UCHT1", "CD45-RA_HI100"], PANEL, "protein") == [1, 0, 3]


@pytest.mark.parametrize(
    ("new", "old", "kind"),
    [
        (["CD4"], ["cd4.1", "cd4.2", "cd8"], "protein"),
        (["CD45-RO", "CD45RB", "CD3_isotype_control", "CD11b", "CD40-L"], ["CD45", "CD3", "CD11", "CD40"], "protein"),
        (["PD-1", "LAG-3"], ["PD-2", "LAG"], "protein"),
        (["Abc"], ["ABC", "abc"], "rna"),
        (["AL627309.1", "prot_CD4"], ["AL627309.2", "AL627309", "CD4"], "rna"),
        (var(IDS[:2], gene_symbols=["TBCE", "TBCE"]), ["TBCE"], "rna"),
    ],
)
def test_what_is_ambiguous_or_different_does_not_match(new, old, kind):
    assert set(matches(new, old, kind)) == set(matches(old, new, kind)) == {-1}


def test_repeats_of_a_name_match_in_their_order():
    assert matches(["a", "b", "a", "a"], ["b", "a", "a"]) == [1, 0, 2, -1]


@pytest.mark.parametrize("seed", range(5))
def test_random_subsets_in_random_spellings_match_one_to_one(seed):
    rng = np.random.default_rng(seed)
    new, old = (rng.permutation(300)[:200] for _ in range(2))
    spell = [lambda n: f"ENSG{n:011}.{n % 7}", lambda n: f"Gene-{n}", lambda n: f"gene.{n}"]
    query = var([spell[rng.integers(3)](n) for n in new])
    reference = var([f"GENE-{n}" for n in old], gene_ids=[f"ENSG{n:011}" for n in old])
    assert matches(query, reference) == pd.Index(old).get_indexer(new).tolist()
