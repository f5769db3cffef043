//! Places in a stream that cost no packet.

use crate::queue::Marker;

/// The markers that a stream has waited for.
#[derive(Default)]
pub(super) struct Followed {}

impl Followed {
    pub fn note(&mut self, _: &Marker) {}
}
