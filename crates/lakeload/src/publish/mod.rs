//! Reconcile: makes folders and tables follow the log.
