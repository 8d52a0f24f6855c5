//! The program that fabcheck runs on each host.
