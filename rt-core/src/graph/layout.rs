//! Where one device's dispatches lie in an [`Image`](super::image::Image), and what is written there.
//!
//! An image has every kernel's arguments, and then the PM4 commands if there are any.

use super::{
    Backend,
    commands::{self, Encoder, Words},
    dispatch::{Binding, Dispatch},
};
use crate::Device;
use alloc::vec::Vec;
use amdgpu_pm4::{
    GpuAddress,
    aql::{Barrier, Fences, Header, KernelDispatch, PACKET_BYTES, PacketType, Scope, Slot},
    pm4::IndirectBuffer,
};
use core::ops::Range;
use zerocopy::IntoBytes;

/// How a dispatch stands to those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// It starts a batch, and waits for the stream's earlier work.
    First,
    /// It starts a wave, and waits for the waves before.
    Leads,
    /// It overlaps the others of its wave.
    Follows,
}

/// What a node takes in an image. This never shrinks, so a node that alternates between kernels is
/// soon patched in place.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Room {
    bytes: usize,
    alignment: usize,
    dwords: usize,
    is_bound: bool,
}

impl Room {
    fn or(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.max(other.bytes),
            alignment: self.alignment.max(other.alignment),
            dwords: self.dwords.max(other.dwords),
            is_bound: self.is_bound || other.is_bound,
        }
    }
}

/// One dispatch's place.
pub(super) struct Place {
    pub node: usize,
    order: Order,
    batch: usize,
    room: Room,
    /// In bytes.
    arguments: usize,
    /// In dwords, from the first command.
    commands: usize,
}

/// Dispatches that are published together.
pub(super) struct Batch {
    pub places: Range<usize>,
    /// In dwords, from the first command.
    pub commands: Range<usize>,
    /// The most scratch that a wave of any has needed.
    pub wave_bytes: u64,
    /// How many of them PM4 cannot run. One keeps the whole batch on AQL.
    pub aql_only: usize,
}

pub(super) struct Layout {
    pub places: Vec<Place>,
    pub batches: Vec<Batch>,
    /// The places whose arguments depend on the queue.
    pub bound: Vec<usize>,
    pub calls_host: bool,
    argument_bytes: usize,
    command_dwords: usize,
    encoder: Option<Encoder>,
    leader_acquire: Scope,
    follower_acquire: Scope,
}

impl Layout {
    pub fn new(device: &Device, backend: Backend) -> Self {
        Self {
            places: Vec::new(),
            batches: Vec::new(),
            bound: Vec::new(),
            calls_host: false,
            argument_bytes: 0,
            command_dwords: 0,
            encoder: Encoder::new(device).filter(|_| backend == Backend::Pm4),
            leader_acquire: device.generation().kernel_acquire,
            // The leader's acquire serves its wave. No source says that it does so on an XCC that
            // has none of the leader's workgroups.
            follower_acquire: if device.node().num_xcc > 1 { Scope::Agent } else { Scope::None },
        }
    }

    /// Gives a dispatch the next place, with at least `room`, which is brought up to date.
    pub fn push(
        &mut self,
        node: usize,
        dispatch: &Dispatch,
        order: Order,
        room: &mut Room,
    ) -> crate::Result<()> {
        self.places.try_reserve(1)?;
        self.batches.try_reserve(1)?;
        self.bound.try_reserve(1)?;
        let (index, commands) = (self.places.len(), self.command_dwords);
        let is_full = |batch: &Batch| {
            batch.commands.len() + Words::new().capacity() > IndirectBuffer::MAX_DWORDS as usize
        };
        let order = if self.batches.last().is_none_or(is_full) { Order::First } else { order };
        if order == Order::First {
            let (places, commands) = (index..index, commands..commands);
            self.batches.push(Batch { places, commands, wave_bytes: 0, aql_only: 0 });
        }
        *room = room.or(self.room_for(dispatch, order));
        let arguments = self.argument_bytes.next_multiple_of(room.alignment);
        (self.argument_bytes, self.command_dwords) =
            (arguments + room.bytes, commands + room.dwords);

        let batch = self.batches.len() - 1;
        self.batches[batch].places.end = index + 1;
        self.batches[batch].commands.end = self.command_dwords;
        self.bound.extend(room.is_bound.then_some(index));
        self.places.push(Place { node, order, batch, room: *room, arguments, commands });
        self.admit(batch, dispatch);
        Ok(())
    }

    /// Puts one dispatch in another's place. If it does not fit, this gives the room that both need.
    pub fn replace(&mut self, place: usize, old: &Dispatch, new: &Dispatch) -> Result<(), Room> {
        let Place { order, batch, room, .. } = self.places[place];
        let needed = room.or(self.room_for(new, order));
        if needed != room {
            return Err(needed);
        }
        self.batches[batch].aql_only -= usize::from(self.encoder_for(old).is_none());
        self.admit(batch, new);
        Ok(())
    }

    fn admit(&mut self, batch: usize, dispatch: &Dispatch) {
        let is_aql_only = self.encoder_for(dispatch).is_none();
        let batch = &mut self.batches[batch];
        batch.aql_only += usize::from(is_aql_only);
        batch.wave_bytes = batch.wave_bytes.max(dispatch.wave_bytes);
        self.calls_host |= dispatch.calls_host();
    }

    fn encoder_for(&self, dispatch: &Dispatch) -> Option<&Encoder> {
        self.encoder.as_ref().filter(|_| Encoder::can_run(dispatch))
    }

    /// Under PM4 no ring holds a kernel's packet, so one that reads it has a copy after its arguments.
    fn has_packet_copy(&self, dispatch: &Dispatch) -> bool {
        dispatch.descriptor.kernel_code_properties.enable_sgpr_dispatch_ptr()
            && self.encoder_for(dispatch).is_some()
    }

    fn room_for(&self, dispatch: &Dispatch, order: Order) -> Room {
        let copy = if self.has_packet_copy(dispatch) { PACKET_BYTES } else { 0 };
        let words = self.commands(dispatch, order, Some(GpuAddress::NULL));
        Room {
            bytes: dispatch.arguments.len() + copy,
            alignment: dispatch.alignment,
            dwords: words.map_or(0, |words| words.len()),
            is_bound: dispatch.is_bound(),
        }
    }

    /// Every kernel releases, since the stream's next work follows even the last.
    fn fences(&self, dispatch: &Dispatch, order: Order) -> Fences {
        let acquire = match order {
            _ if dispatch.reads_host => Scope::System,
            Order::First | Order::Leads => self.leader_acquire,
            Order::Follows => self.follower_acquire,
        };
        Fences { barrier: order != Order::Follows, acquire, ..Fences::AGENT }
    }

    /// With no `arguments`, the barrier alone.
    fn commands(
        &self,
        dispatch: &Dispatch,
        order: Order,
        arguments: Option<GpuAddress>,
    ) -> Option<Words> {
        let encoder = self.encoder_for(dispatch)?;
        let mut words = encoder.barrier(order, self.fences(dispatch, order).acquire);
        if let Some(arguments) = arguments {
            let packet = arguments + dispatch.arguments.len() as u64;
            encoder.dispatch(&mut words, dispatch, arguments, packet);
        }
        Some(words)
    }

    /// The size of an image.
    pub fn bytes(&self) -> usize {
        self.command_offset(self.command_dwords)
    }

    /// Where a dword of the commands lies in an image.
    pub fn command_offset(&self, dword: usize) -> usize {
        self.argument_bytes + 4 * dword
    }

    /// Writes a place in the `image` that the GPU has at `base`, and gives its AQL packet. A node
    /// that is not enabled keeps its barrier, which the rest of its wave relies on.
    pub fn write(
        &self,
        place: &Place,
        (dispatch, is_enabled): (&Dispatch, bool),
        binding: Binding,
        (image, base): (&mut [u8], GpuAddress),
    ) -> Slot {
        let (fences, arguments) =
            (self.fences(dispatch, place.order), base + place.arguments as u64);
        let packet = KernelDispatch {
            header: Header::new(PacketType::KernelDispatch, fences),
            kernarg_address: arguments,
            ..dispatch.packet
        };
        let to = &mut image[place.arguments..][..place.room.bytes];
        dispatch.write_arguments(to, binding);
        if self.has_packet_copy(dispatch) {
            to[dispatch.arguments.len()..][..PACKET_BYTES].copy_from_slice(packet.as_bytes());
        }
        if let Some(mut words) =
            self.commands(dispatch, place.order, is_enabled.then_some(arguments))
        {
            commands::pad(&mut words, place.room.dwords);
            let start = self.command_offset(place.commands);
            image[start..][..4 * place.room.dwords].copy_from_slice(words.as_bytes());
        }
        if is_enabled {
            packet.into()
        } else {
            Barrier::marker(Fences { release: Scope::None, ..fences }, GpuAddress::NULL).into()
        }
    }
}
