//! Raw PEBS buffers as recordings.
