//! The dispatches that a queue has started, and the end-of-pipe releases behind them.

use super::{Port, Position, Progress, Step, blame, launch::Launch};
use crate::Rule;
use amdgpu_pm4::pm4::{Interrupt, ReleaseData, ReleaseMem};
use std::collections::VecDeque;

/// How much a queue keeps in flight.
const DEPTH: usize = 8;

enum Work {
    /// With the index of its packet, if that is an AQL dispatch.
    Launch(Box<Launch>, Option<u64>),
    Release(ReleaseMem, Position),
}

#[derive(Default)]
pub(super) struct Pipeline {
    work: VecDeque<Work>,
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.work.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.work.len() >= DEPTH
    }

    pub fn launch(&mut self, launch: Launch, packet: Option<u64>) {
        self.work.push_back(Work::Launch(Box::new(launch), packet));
    }

    pub fn release(&mut self, port: &mut Port, packet: ReleaseMem) -> Step {
        if self.is_empty() {
            return release(port, packet);
        }
        self.work.push_back(Work::Release(packet, port.at));
        Ok(())
    }

    /// Runs one slice, and gives the index of an AQL packet if that has ended its kernel.
    pub fn run(&mut self, port: &mut Port) -> Step<(Progress, Option<u64>)> {
        let chosen = self.choose(port);
        let progress = match self.work.get_mut(chosen) {
            None => return Ok((Progress::Idle, None)),
            Some(Work::Launch(launch, _)) => {
                Some(launch.run(port)?).filter(|_| !launch.is_finished())
            }
            Some(Work::Release(..)) => None,
        };
        if let Some(progress) = progress {
            return Ok((progress, None));
        }
        match self.work.remove(chosen) {
            Some(Work::Launch(launch, packet)) => {
                launch.end(port);
                return Ok((Progress::Worked, packet));
            }
            Some(Work::Release(packet, at)) => {
                port.at = at;
                release(port, packet)?;
            }
            None => {}
        }
        Ok((Progress::Worked, None))
    }

    /// Plain mode keeps order, and harsh mode prefers the newest launch (Q14, Q22). Launches take
    /// turns at the queue's scratch.
    fn choose(&self, port: &mut Port) -> usize {
        if !port.harsh.is_on() || !matches!(self.work.front(), Some(Work::Launch(..))) {
            return 0;
        }
        let launches = self.work.iter().enumerate().filter_map(|(index, work)| match work {
            Work::Launch(launch, _) => Some((index, launch)),
            Work::Release(..) => None,
        });
        let taken =
            launches.clone().any(|(_, launch)| launch.uses_scratch() && launch.has_started());
        let ready: Vec<_> = launches
            .filter(|(_, launch)| !taken || !launch.uses_scratch() || launch.has_started())
            .map(|(index, _)| index)
            .collect();
        let from_newest =
            if port.harsh.one_in(4) { port.harsh.below(ready.len() as u64) } else { 0 };
        ready[ready.len() - 1 - from_newest as usize]
    }
}

fn release(port: &mut Port, packet: ReleaseMem) -> Step {
    port.release_to_agent();
    port.act_on_caches(packet.actions(port.chip.packets()));
    let (address, ticks) = (packet.address.get(), port.ticks());
    match packet.data {
        ReleaseData::None => Ok(()),
        ReleaseData::Low32 => port.bus.put(address, &(packet.value as u32)),
        ReleaseData::Full64 => port.bus.put(address, &packet.value),
        ReleaseData::GpuClock => port.bus.put(address, &ticks),
    }
    .map_err(blame(Rule::M2, "RELEASE_MEM's address"))?;
    if matches!(packet.interrupt, Interrupt::Only | Interrupt::AfterWrite) {
        port.interrupt(packet.context_id);
    }
    Ok(())
}
