"""The steps of `cf.run` as computations that write nothing. The public functions and drill-downs share them."""
