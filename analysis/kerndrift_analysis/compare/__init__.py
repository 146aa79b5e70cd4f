"""Setting variants against each other: cells, verdicts and the cost model."""
