//! The software GPU, driven through its ioctls and rings by a minimal client of its own.

mod aql;
mod driver;
mod events;
mod garbage;
mod harsh;
mod host;
mod pm4;
mod processes;
mod queues;
mod rig;
mod scratch;
mod sdma;
mod sharing;
mod threads;
mod virtual_time;
