//! One device's part of a compiled graph, and how its batches are published.

use super::{
    Backend,
    dispatch::{Binding, Dispatch},
    image::{Images, Nodes},
    layout::{Batch, Layout},
};
use crate::{
    Device, Result, Stream,
    queue::{Milestone, Need, Purpose, QueueState},
    schedule::Job,
    stream::Turn,
};
use amdgpu_pm4::{GpuAddress, pm4::IndirectBuffer};
use core::ops::Range;

pub(super) struct Program {
    pub device: Device,
    pub layout: Layout,
    pub images: Images,
    /// Runs its nodes when the launch's stream is another device's.
    side_stream: spin::Once<Stream>,
}

impl Program {
    pub fn new(device: Device, backend: Backend) -> Self {
        let (layout, images) = (Layout::new(&device, backend), Images::default());
        Self { device, layout, images, side_stream: spin::Once::new() }
    }

    /// The stream for its nodes, unless that is the launch's.
    pub fn side_stream(&self, launch: &Stream) -> Option<&Stream> {
        let make = || launch.stand_in(&self.device, Purpose::Stream(launch.options().priority));
        (self.device != *launch.device()).then(|| self.side_stream.call_once(make))
    }

    /// Writes the first image, so that the first launch need not.
    pub fn prepare(&mut self, nodes: &Nodes) -> Result<()> {
        if self.layout.places.is_empty() {
            return Ok(());
        }
        self.images.refresh(&self.device, &self.layout, nodes, Binding::default())
    }

    pub fn publish(&mut self, launch: &Stream, batch: usize, nodes: &Nodes) -> Result<()> {
        let side_stream = self.side_stream(launch).cloned();
        let (stream, batch) = (side_stream.as_ref().unwrap_or(launch), &self.layout.batches[batch]);
        let (mut rest, mut on_pm4) = (batch.places.clone(), batch.aql_only == 0);
        let dispatch = |place: usize| {
            let node = self.layout.places[place].node;
            nodes.operations[node].dispatch().filter(|_| nodes.enabled[node])
        };
        let whole = Job { in_graph: true, ..Job::on(stream) };
        let first = dispatch(rest.start).filter(|_| !on_pm4);
        first.map_or(whole, |first| first.job(stream)).place()?;
        while !rest.is_empty() {
            let mut turn =
                stream.turn(if on_pm4 { Need::HANDOVER } else { Need::piece(rest.len()) })?;
            let binding = self.binding(&turn)?;
            let Some(image) = self.images.current(binding) else {
                drop(turn);
                self.images.refresh(&self.device, &self.layout, nodes, binding)?;
                continue;
            };

            let queue = &mut *turn.state;
            if on_pm4 {
                let start =
                    image.address() + self.layout.command_offset(batch.commands.start) as u64;
                let buffer = IndirectBuffer::new(start, batch.commands.len() as u32);
                // SAFETY: the ring has room, and the image stays as it is until the milestone below.
                // Whoever made the operations vouches for their kernels.
                on_pm4 = unsafe { queue.run_on_pm4(whole, buffer, batch.wave_bytes) }?;
                if !on_pm4 {
                    continue;
                }
                rest.start = rest.end;
            } else {
                let piece = rest.start..rest.start + queue.ring.piece(rest.len());
                let piece = with_scratch(&self.device, queue, batch, piece, dispatch)?;
                rest.start = piece.end;
                let job = |nth| Some(dispatch(piece.start + nth)?.job(stream));
                // SAFETY: as above.
                unsafe { queue.ring.push_piece(&image.packets[piece.clone()], &job) };
            }
            Milestone::advance(
                &mut image.used_until,
                &self.device,
                turn.queue,
                queue.ring.position(),
            );
        }
        Ok(())
    }

    fn binding(&self, turn: &Turn) -> Result<Binding> {
        if self.layout.bound.is_empty() {
            return Ok(Binding::default());
        }
        let hostcalls = self.layout.calls_host.then(|| turn.queue.hostcall_buffer(&self.device));
        let hostcalls = hostcalls.transpose()?.unwrap_or(GpuAddress::NULL);
        Ok(Binding { queue: turn.state.ring.id(), hostcalls })
    }
}

/// Gets scratch for the first of `piece`, and gives as much of the piece as needs no more. Scratch is
/// planned only for the very next packet, so a failure leaves no plan for one that never comes.
fn with_scratch<'a>(
    device: &Device,
    queue: &mut QueueState,
    batch: &Batch,
    piece: Range<usize>,
    dispatch: impl Fn(usize) -> Option<&'a Dispatch>,
) -> Result<Range<usize>> {
    if queue.scratch.covers(batch.wave_bytes) {
        return Ok(piece);
    }
    let uncovered = |queue: &QueueState, place| {
        dispatch(place).filter(|dispatch| !queue.scratch.covers(dispatch.wave_bytes))
    };
    if let Some(first) = uncovered(queue, piece.start) {
        queue.scratch.plan(device, first.demand(queue.ring.position()))?;
    }
    let end = piece.clone().skip(1).find(|&place| uncovered(queue, place).is_some());
    Ok(piece.start..end.unwrap_or(piece.end))
}
