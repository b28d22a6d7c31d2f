"""Types, results and serialization that every layer shares."""
