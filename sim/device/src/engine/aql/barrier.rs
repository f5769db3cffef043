//! What the three kinds of barrier packet wait for.

use crate::Rule;
use crate::engine::{Port, Step, reject};
use amdgpu_pm4::{GpuAddress, aql::Packet};
use kfd::uapi::EC_QUEUE_PACKET_VENDOR_UNSUPPORTED;

pub(super) fn is_satisfied(port: &mut Port, packet: &mut Packet) -> Step<bool> {
    match packet {
        Packet::BarrierAnd(barrier) => {
            for signal in barrier.dep_signal.iter_mut().filter(|signal| !signal.is_null()) {
                if port.signal_value(signal.get())? != 0 {
                    return Ok(false);
                }
                *signal = GpuAddress::NULL;
            }
            Ok(true)
        }
        Packet::BarrierOr(barrier) => {
            let mut signals = barrier.dep_signal.iter().filter(|signal| !signal.is_null());
            signals.try_fold(false, |any, signal| Ok(any || port.signal_value(signal.get())? == 0))
        }
        Packet::BarrierValue(barrier) if !barrier.signal.is_null() => match barrier.condition() {
            Ok(condition) => {
                let value = port.signal_value(barrier.signal.get())? & barrier.mask;
                Ok(condition.holds(value, barrier.value))
            }
            Err(error) => reject(Rule::Q16, EC_QUEUE_PACKET_VENDOR_UNSUPPORTED, error),
        },
        _ => Ok(true),
    }
}
