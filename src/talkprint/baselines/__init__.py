"""All that is particular to the two papers. docs/papers.md maps each equation to its code."""
