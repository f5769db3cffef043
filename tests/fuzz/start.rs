//! The limits on what a runtime reads as it starts, on machines that the simulator cannot be.

use crate::machine::{Machine, TOPOLOGY};
use rt_core::{Runtime, schedule::Scheduler};

fn start(topology: &str) -> rt_core::Result<Runtime> {
    Runtime::new(Machine::new(topology.as_bytes()))
}

#[test]
fn a_sandbox_that_denies_every_path_is_named_once() {
    let message = start("@*\n!").err().unwrap().to_string();
    assert_eq!(message.matches("/gpu_id").count(), 1, "{message}");
}

#[test]
fn a_gpu_of_impossible_size_is_skipped() {
    for (real, claimed) in [
        ("simd_count 1216", "simd_count 4294967295"),
        ("max_waves_per_simd 8", "max_waves_per_simd 1000000000"),
        ("wave_front_size 64", "wave_front_size 7"),
        ("cwsr_size 23203840", "cwsr_size 4"),
        ("cwsr_size 23203840", "cwsr_size 1073741824"),
        ("num_xcc 8", "num_xcc 8\ncaches_count 4294967295"),
        ("num_xcc 8", "num_xcc 8\np2p_links_count 4294967295"),
        ("num_xcc 8", "num_xcc 8\nlds_size_in_kb 4194304"),
    ] {
        let runtime = start(&TOPOLOGY.replace(real, claimed)).unwrap();
        assert_eq!(runtime.devices().len(), 1, "{claimed}");
        assert!(runtime.skipped()[0].to_string().contains("2/properties"));
    }
}

#[test]
fn a_clock_of_impossible_speed_is_cut() {
    let topology = TOPOLOGY.replace(" 2100", " 4294967295").replace(" 1249", " 4294967295");
    let device = start(&topology).unwrap().device(0).unwrap();
    let properties = device.properties().unwrap();
    assert_eq!([properties.clock_khz, properties.memory_clock_khz], [4_294_967_000; 2]);
}

#[test]
fn a_link_that_carries_no_dma_is_no_link() {
    for (flags, is_link) in [("flags 3", true), ("flags 19", false)] {
        let runtime = start(&TOPOLOGY.replace("flags 3", flags)).unwrap();
        let [first, second] = [0, 1].map(|index| runtime.device(index).unwrap());
        assert_eq!(first.link_to(&second).is_some(), is_link);
    }
}

#[test]
fn a_schedulers_keys_are_counted() {
    let with = |count| {
        let keys = String::from_iter((0..count).map(|stream| format!("weight.{stream}=1,")));
        Scheduler::named(&format!("fair:{keys}")).err().map(|error| error.to_string())
    };
    assert_eq!(with(1024), None);
    assert!(with(1025).unwrap().ends_with("there are more than 1024 keys"));
}
