//! One device's part of a compiled graph, and how its batches are published.

use super::{
    Backend,
    dispatch::{Binding, Dispatch},
    image::{Image, Images, Nodes},
    layout::{Batch, Layout},
};
use crate::{
    Device, Result, Stream,
    queue::{Milestone, Need, Purpose, QueueState},
    schedule::Job,
    stream::{Ready, Turn, ensure},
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
                let buffer = commands(&self.layout, batch, image);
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

    /// Publishes its only batch in one piece, if the stream is [ready](Stream::ready) and the batch needs
    /// nothing else. Moves `end` to after it.
    #[inline(always)]
    pub fn try_publish(&mut self, stream: &Stream, end: &mut Option<Milestone>) -> Option<()> {
        ensure(self.device == *stream.device() && self.layout.bound.is_empty())?;
        let [batch] = &*self.layout.batches else { return None };
        let image = self.images.latest()?;
        let ready = if batch.aql_only == 0 {
            ensure(batch.wave_bytes == 0)?;
            let mut ready = stream.ready(Need::HANDOVER)?;
            ensure(ready.state.ring.port().is_none())?;
            // SAFETY: as in `publish`.
            unsafe { ready.state.try_run_on_pm4(commands(&self.layout, batch, image)) }?;
            ready
        } else {
            try_packets(stream, batch, image)?
        };
        let position = ready.state.ring.position();
        Milestone::advance(&mut image.used_until, &self.device, ready.queue, position);
        Milestone::advance(end, &self.device, ready.queue, position);
        ready.finish();
        Some(())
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

/// Publishes all of a batch's AQL packets at once, and leaves the stream locked.
#[inline(always)]
fn try_packets<'a>(stream: &'a Stream, batch: &Batch, image: &Image) -> Option<Ready<'a>> {
    let packets = &image.packets[batch.places.clone()];
    let mut ready = stream.ready(Need::piece(packets.len()))?;
    let QueueState { ring, scratch, .. } = &mut *ready.state;
    ensure(ring.port().is_none() && scratch.covers(batch.wave_bytes))?;
    ensure(ring.piece(packets.len()) == packets.len())?;
    // SAFETY: as in `Program::publish`.
    unsafe { ring.push_piece(packets, &|_| None) };
    Some(ready)
}

/// A batch's PM4 commands.
#[inline(always)]
fn commands(layout: &Layout, batch: &Batch, image: &Image) -> IndirectBuffer {
    let start = image.address() + layout.command_offset(batch.commands.start) as u64;
    IndirectBuffer::new(start, batch.commands.len() as u32)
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
