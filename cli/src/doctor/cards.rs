//! The way from a card on the PCI bus to a GPU that amdkfd lists.

use super::finding::{Cause, Finding, quoted};
use super::{GOOD_KERNEL, old_kernel};
use crate::system::System;
use kfd::topology::{Node, Unreadable};

const PCI_DEVICES: &str = "/sys/bus/pci/devices";
const AMD: &str = "0x1002";
/// Display controllers, and the processing accelerators that Instinct parts are.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

struct Card {
    /// Such as `0000:03:00.0`.
    address: String,
    driver: Option<String>,
}

impl Card {
    fn all(system: &System) -> Vec<Self> {
        let card = |path: String| {
            let is_gpu = || {
                let class = system.read(&format!("{path}/class"));
                GPU_CLASSES.iter().any(|gpu| class.starts_with(gpu))
            };
            (system.read(&format!("{path}/vendor")) == AMD && is_gpu()).then(|| Self {
                address: path[PCI_DEVICES.len() + 1..].into(),
                driver: system.link(&format!("{path}/driver")),
            })
        };
        system.list(PCI_DEVICES).into_iter().filter_map(card).collect()
    }

    /// A partition's number takes the place of the function (linux: kfd_topology_add_device).
    fn has(&self, node: &Node) -> bool {
        let (bus, device) = (node.location_id >> 8 & 0xff, node.location_id >> 3 & 0x1f);
        self.address.starts_with(&format!("{:04x}:{bus:02x}:{device:02x}.", node.domain))
    }
}

/// Finds what keeps cards out of `nodes`, amdkfd's list.
pub fn examine(system: &System, nodes: &[Result<Node, Unreadable>]) -> Vec<Finding> {
    let has_amdkfd = system.has("/sys/devices/virtual/kfd");
    let cards = Card::all(system);
    if system.is_simulated() || (cards.is_empty() && has_amdkfd && !nodes.is_empty()) {
        return Vec::new();
    } else if system.has("/dev/dxg") || system.kernel().to_lowercase().contains("microsoft") {
        return vec![wsl()];
    } else if cards.is_empty() {
        return vec![no_card(system)];
    }

    // A node that cannot be read may be any card's.
    let is_listed = |card: &Card| nodes.iter().any(|n| n.as_ref().map_or(true, |n| card.has(n)));
    let mut findings = Vec::new();
    for card in &cards {
        match card.driver.as_deref() {
            Some("amdgpu") if !has_amdkfd => findings.push(no_amdkfd()),
            Some("amdgpu") if is_listed(card) => {}
            Some("amdgpu") => findings.push(not_listed(card)),
            Some(driver) => findings.push(other_driver(card, driver)),
            None => findings.extend(unbound(system, card)),
        }
    }
    if system.container().is_some() {
        findings.iter_mut().for_each(|it| it.remedy.insert_str(0, "This is the host's to mend. "));
    }
    findings
}

fn wsl() -> Finding {
    Cause::Wsl
        .finding(
            "This is WSL, where Windows drives the GPU and there is no amdgpu or /dev/kfd.",
            "Boot Linux itself, or use AMD's ROCm for WSL. To try a program on a simulated GPU:",
        )
        .run(SIMULATE)
}

const SIMULATE: &str = "bellpull run --sim gfx1100 -- PROGRAM";

fn no_card(system: &System) -> Finding {
    let problem = match system.has(PCI_DEVICES) {
        true => "There is no AMD GPU on the PCI bus.",
        false => "No AMD GPU can be seen: /sys shows no PCI bus.",
    };
    let flags = system.field("/proc/cpuinfo", "flags").unwrap_or_default();
    let remedy = match flags.split(' ').any(|flag| flag == "hypervisor") {
        true => "This is a virtual machine, so its host must pass a GPU through.",
        false => "If the machine has one, see that it has power and that the BIOS enables it.",
    };
    let remedy = format!("{remedy} To try a program on a simulated GPU:");
    Cause::NoCard.finding(problem, remedy).run(SIMULATE)
}

fn other_driver(Card { address, .. }: &Card, driver: &str) -> Finding {
    let problem = format!("The card at {address} is bound to {driver}, not to amdgpu.");
    if driver == "radeon" {
        return Cause::OtherDriver
            .finding(problem, "That driver's cards are too old for bellpull.");
    }
    let (folder, address) = (quoted(&format!("{PCI_DEVICES}/{address}")), quoted(address));
    Cause::OtherDriver
        .finding(problem, "Once no virtual machine is using the card, hand it over:")
        .run("sudo modprobe amdgpu")
        .run(format!("echo amdgpu | sudo tee {folder}/driver_override"))
        .run(format!("echo {address} | sudo tee {folder}/driver/unbind"))
        .run(format!("echo {address} | sudo tee /sys/bus/pci/drivers_probe"))
}

fn unbound(system: &System, card: &Card) -> Vec<Finding> {
    let command_line = system.read("/proc/cmdline");
    if let Some(word) = command_line.split_whitespace().find(|word| blocks_amdgpu(word)) {
        return vec![Cause::DriverBlocked.finding(
            format!("The kernel was started with {word}, which keeps amdgpu from the card."),
            "Remove that from the boot loader's options, often in /etc/default/grub, and reboot.",
        )];
    } else if !system.has("/sys/module/amdgpu") {
        return vec![not_loaded(system)];
    }
    let not_taken = Cause::CardNotTaken.finding(
        format!("amdgpu is loaded, but has not taken the card at {}.", card.address),
        "Its firmware may be missing or old: update linux-firmware, which Debian calls \
         firmware-amd-graphics. The kernel's log says:",
    );
    let kernel = system.kernel();
    let version = kernel.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    let old =
        version.lt(GOOD_KERNEL).then(|| format!("Linux {kernel} may be older than the card."));
    [not_taken.read_the_log()].into_iter().chain(old.map(old_kernel)).collect()
}

/// linux: kernel-parameters.txt, and kmod's modprobe(8).
fn blocks_amdgpu(word: &str) -> bool {
    let bars_it = |(name, modules): (&str, &str)| {
        name.ends_with("blacklist") && modules.split(',').any(|module| module == "amdgpu")
    };
    ["nomodeset", "amdgpu.modeset=0"].contains(&word) || word.split_once('=').is_some_and(bars_it)
}

fn not_loaded(system: &System) -> Finding {
    let kernel = system.kernel();
    let modules = system.read(&format!("/lib/modules/{kernel}/modules.dep"));
    if !modules.is_empty() && !modules.contains("/amdgpu.ko") {
        let problem = format!("Linux {kernel} is installed without the amdgpu module.");
        let finding = |remedy| Cause::DriverNotInstalled.finding(&problem, remedy);
        return match system.field("/etc/os-release", "ID=").as_deref() {
            Some("ubuntu") => finding("Install the rest of its modules:")
                .run("sudo apt install linux-modules-extra-$(uname -r)")
                .run("sudo modprobe amdgpu"),
            _ => finding("Install the rest of its modules, or the distribution's ordinary kernel."),
        };
    }
    let is_blacklist = |line: &str| line.split_whitespace().take(2).eq(["blacklist", "amdgpu"]);
    let mut files = system.list("/etc/modprobe.d").into_iter();
    match files.find(|file| file.ends_with(".conf") && system.read(file).lines().any(is_blacklist))
    {
        Some(file) => Cause::DriverBlocked
            .finding(format!("{file} keeps amdgpu from loading."), "Remove its line, and load it:")
            .run(format!(r"sudo sed -i '/^\s*blacklist\s\+amdgpu\b/d' {}", quoted(&file))),
        None => Cause::DriverNotLoaded.finding("The amdgpu driver is not loaded.", "Load it:"),
    }
    .run("sudo modprobe amdgpu")
}

fn no_amdkfd() -> Finding {
    Cause::NoAmdkfd
        .finding(
            "amdgpu drives the card, but without amdkfd, its part for compute.",
            "Install a kernel that is built with CONFIG_HSA_AMD=y. To see how this one is built:",
        )
        .run("zgrep -s CONFIG_HSA_AMD= /proc/config.gz /boot/config-$(uname -r)")
}

/// linux: kgd2kfd_probe and kgd2kfd_device_init.
fn not_listed(card: &Card) -> Finding {
    Cause::CardNotListed
        .finding(
            format!("amdgpu drives the card at {}, but amdkfd has passed it over.", card.address),
            "If the log says \"PCI rejects atomics\", update the firmware, or move the card to a \
             slot that is wired to the CPU. If it says \"not supported in kfd\", the card is too \
             old, or newer than the kernel:",
        )
        .read_the_log()
}
