//! What users of graph memory run into, on every back end.

mod alignment;
mod checking;
mod footprint;
mod lifetimes;
mod one_pool;
mod pausing;
mod pressure;
mod recapture;
mod relatives;
mod room;
mod serving;
mod sharing;
mod spanning;
