//! Rates and latencies from IBS samples.
