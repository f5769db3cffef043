use crate::rig::*;
use rt_core::{Advice, Error, GpuAddress, Home, Options, Origin};
use sim_device::{Config, SimHost};

fn word(address: GpuAddress) -> u32 {
    unsafe { pointer(address).cast::<u32>().read_volatile() }
}

#[test]
fn a_kernel_writes_managed_memory_that_has_been_prefetched() {
    on_every_generation(|rig| {
        let (stream, reservations) = (rig.device.stream(), rig.host.reservations());
        let address = rig.device.allocate_managed(0, 5000).unwrap();
        stream.prefetch(address, 5000, Home::Device(0)).unwrap();
        rig.store(&stream, address + 4996, 7);
        while !stream.is_idle().unwrap() {
            rig.runtime.poll().unwrap();
            rig.host.settle();
        }
        assert_eq!(word(address + 4996), 7);
        assert_eq!(rig.runtime.advice(address, 5000).unwrap().prefetched, Some(Home::Device(0)));
        assert_eq!(unsafe { rig.runtime.free(address) }, Ok(()));
        assert_eq!(rig.host.reservations(), reservations);
    });
}

#[test]
fn advice_ends_with_its_allocation() {
    let rig = Rig::of("gfx942+gfx942");
    for _ in 0..3 {
        let address = rig.device.allocate_managed(0, 1).unwrap();
        assert_eq!(rig.runtime.advice(address, 1).unwrap().in_place.len(), 0);
        rig.runtime.advise(address, 1, Advice::InPlace(Home::Device(1), true)).unwrap();
        assert_eq!(rig.runtime.advice(address, 1).unwrap().in_place, [1]);
        unsafe { rig.runtime.free(address) }.unwrap();
    }
}

#[test]
fn with_an_old_driver_managed_memory_stays_on_the_host() {
    let rig = Rig::new(Config { driver_minor: 4, ..config("gfx90a", None) });
    let (stream, address) = (rig.device.stream(), rig.device.allocate_managed(0, 4).unwrap());
    rig.store(&stream, address, 7);
    stream.synchronize().unwrap();
    assert_eq!((word(address), rig.runtime.find(address).unwrap().origin), (7, Origin::Managed));
    assert!(matches!(stream.prefetch(address, 4, Home::Host), Err(Error::Unsupported(_))));
    assert_eq!(unsafe { rig.runtime.free(address) }, Ok(()));
}

#[test]
fn with_xnack_kernels_reach_any_memory_and_hidden_gpus_are_bound() {
    for (gpus, is_capable) in [("gfx942+gfx942", true), ("gfx1100", false)] {
        let host = SimHost::new(config(gpus, None));
        let variables = &|name: &str| match name {
            "HSA_XNACK" => Some("1".into()),
            "HIP_VISIBLE_DEVICES" => Some("0".into()),
            _ => None,
        };
        let runtime = runtime_with(&host, Options { variables, ..Options::default() });
        let rig = Rig::with(runtime.unwrap(), host);
        assert_eq!(rig.runtime.reaches_pageable_memory(), is_capable);
        rig.device.allocate_managed(0, 4).unwrap();
        if is_capable {
            let (stream, mut ordinary) = (rig.device.stream(), 0u32);
            let address = GpuAddress::new(&raw mut ordinary as u64);
            rig.store(&stream, address, 7);
            stream.synchronize().unwrap();
            assert_eq!(word(address), 7);
        }
    }
}
