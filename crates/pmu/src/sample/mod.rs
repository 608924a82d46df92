//! What the words of a sample mean: data sources, registers and branch types.
