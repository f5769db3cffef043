//! Each cause, on a machine that is a folder of files and a simulated driver.

use super::{Cause, Diagnosis};
use crate::pass_on::pass_on;
use crate::system::{Permissions, System};
use kfd::{Errno, Fd, Host, PAGE_SIZE};
use sim_device::{Config, SimHost};
use std::{fs, os::unix::fs::symlink, path::PathBuf};

const KFD: &str = "/dev/kfd";
const RENDER: &str = "/dev/dri/renderD128";
const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
const CARD: &str = "/sys/bus/pci/devices/0000:03:00.0";
const GFX1100: &str = "110000";
const KERNEL: &str = "/proc/sys/kernel/osrelease";

/// A simulated driver, which may give its gfx1100 another `gfx_target_version`.
#[derive(Clone)]
struct Driver(SimHost, &'static str);

// SAFETY: each method does what the simulator's does.
unsafe impl Host for Driver {
    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        let len = self.0.read_file(path, contents)?;
        let text = str::from_utf8(&contents[..len]).unwrap().replace(GFX1100, self.1);
        contents[..text.len()].copy_from_slice(text.as_bytes());
        Ok(text.len())
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.0.ioctl(fd, request, argument) }
    }

    pass_on!();
}

struct Machine {
    system: System,
    host: Driver,
    _folder: tempfile::TempDir,
}

impl Machine {
    /// A desktop on which all is well.
    fn new() -> Self {
        Self::of("gfx1100".parse().unwrap())
    }

    fn of(config: Config) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let render = Permissions { group: 993, mode: 0o660 };
        let system = System {
            root: folder.path().into(),
            variables: [].into(),
            user: 1000,
            groups: vec![1000],
            nodes: [(KFD.into(), render), (RENDER.into(), render)].into(),
        };
        let host = Driver(SimHost::new(Config { deterministic: true, ..config }), GFX1100);
        Self { system, host, _folder: folder }
            .file(KERNEL, "6.12.9-amd64\n")
            .file("/etc/passwd", "ann:x:1000:1000::/home/ann:/bin/sh\n")
            .file("/etc/group", "video:x:44:ann\nrender:x:993:anne,bob\n")
            .file("/sys/module/amdgpu/initstate", "live\n")
            .file(&format!("{NODES}/0/gpu_id"), "0\n")
            .card(CARD, "0x1002", "0x030000", Some("amdgpu"))
            .card("/sys/bus/pci/devices/0000:03:00.1", "0x1002", "0x040300", Some("snd_hda_intel"))
            .card("/sys/bus/pci/devices/0000:00:02.0", "0x8086", "0x030000", Some("i915"))
    }

    /// One whose card has this driver, and on which amdgpu is not loaded.
    fn without_amdgpu(driver: Option<&str>) -> Self {
        let machine = Self::new().without("/sys/module").without("/sys/devices").without(CARD);
        let machine = machine.card(CARD, "0x1002", "0x120000", driver);
        machine.refuse(KFD, Errno::ENOENT).refuse(&format!("{NODES}/0/gpu_id"), Errno::ENOENT)
    }

    fn path(&self, path: &str) -> PathBuf {
        self.system.root.join(&path[1..])
    }

    fn file(self, path: &str, text: &str) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
        self
    }

    fn without(self, folder: &str) -> Self {
        fs::remove_dir_all(self.path(folder)).unwrap();
        self
    }

    fn card(self, path: &str, vendor: &str, class: &str, driver: Option<&str>) -> Self {
        let this =
            self.file(&format!("{path}/vendor"), vendor).file(&format!("{path}/class"), class);
        if let Some(driver) = driver {
            symlink(format!("../../drivers/{driver}"), this.path(path).join("driver")).unwrap();
        }
        this
    }

    fn refuse(self, path: &str, errno: Errno) -> Self {
        self.host.0.fail_open(path, errno);
        self
    }

    fn denied(self) -> Self {
        self.refuse(KFD, Errno::EACCES).refuse(RENDER, Errno::EACCES)
    }

    fn node(mut self, path: &str, group: u32, mode: u32) -> Self {
        self.system.nodes.insert(path.into(), Permissions { group, mode });
        self
    }

    fn set(mut self, variable: &str, value: &str) -> Self {
        self.system.variables.insert(variable.into(), value.into());
        self
    }

    fn chip(mut self, version: &'static str) -> Self {
        self.host.1 = version;
        self
    }

    /// Checks how many GPUs can be used, each finding's cause, and some words of their text.
    #[track_caller]
    fn gives(self, gpus: usize, causes: &[Cause], words: &[&str]) {
        let diagnosis = Diagnosis::of(&self.system, self.host.clone());
        let text = String::from_iter(diagnosis.findings.iter().map(ToString::to_string));
        let found = Vec::from_iter(diagnosis.findings.iter().map(|finding| finding.cause));
        assert_eq!((diagnosis.gpus.len(), &found[..]), (gpus, causes), "{text}");
        words.iter().for_each(|words| assert!(text.contains(words), "{text}lacks {words:?}"));
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
        let manual = fs::read_to_string(manual).unwrap();
        causes.iter().for_each(|cause| assert!(manual.contains(&format!("`{cause}`")), "{cause}"));
    }

    #[track_caller]
    fn fails(self, cause: Cause, words: &[&str]) {
        self.gives(0, &[cause], words);
    }
}

#[test]
fn a_sound_machine_has_no_findings() {
    Machine::new().gives(1, &[], &[]);
    Machine::new().without("/sys/bus").gives(1, &[], &[]);
}

#[test]
fn no_card() {
    let bare = || Machine::without_amdgpu(None).without(CARD);
    bare().fails(Cause::NoCard, &["no AMD GPU on the PCI bus", "BIOS", "run --sim"]);
    bare().without("/sys/bus").fails(Cause::NoCard, &["no PCI bus"]);
    bare().file("/.dockerenv", "").fails(Cause::NoCard, &[]);
    bare().file("/proc/cpuinfo", "flags\t: fpu hypervisor\n").fails(Cause::NoCard, &["virtual"]);
    bare().file(KERNEL, "6.6.87.2-microsoft-standard-WSL2").fails(Cause::Wsl, &["Windows"]);
    bare().file("/dev/dxg", "").fails(Cause::Wsl, &[]);
}

#[test]
fn another_driver_has_the_card() {
    let unbind = format!("echo 0000:03:00.0 | sudo tee {CARD}/driver/unbind\n");
    Machine::without_amdgpu(Some("vfio-pci")).fails(Cause::OtherDriver, &["vfio-pci", &unbind]);
    Machine::without_amdgpu(Some("radeon")).fails(Cause::OtherDriver, &["too old"]);
    let second = "/sys/bus/pci/devices/0000:0a:00.0";
    let machine = Machine::new().card(second, "0x1002", "0x038000", Some("vfio-pci"));
    machine.gives(1, &[Cause::OtherDriver], &["0000:0a:00.0"]);
}

#[test]
fn the_driver_is_not_loaded() {
    let idle = || Machine::without_amdgpu(None);
    idle().fails(Cause::DriverNotLoaded, &["    sudo modprobe amdgpu\n"]);
    idle().file("/.dockerenv", "").fails(Cause::DriverNotLoaded, &["the host's"]);
    for word in ["nomodeset", "amdgpu.modeset=0", "modprobe.blacklist=radeon,amdgpu"] {
        idle().file("/proc/cmdline", &format!("ro {word}\n")).fails(Cause::DriverBlocked, &[word]);
    }
    idle().file("/proc/cmdline", "module_blacklist=nouveau").fails(Cause::DriverNotLoaded, &[]);

    let list = |text| idle().file("/etc/modprobe.d/my gpu.conf", text);
    list("  blacklist\tamdgpu\r\n")
        .fails(Cause::DriverBlocked, &["/d' '/etc/modprobe.d/my gpu.conf'"]);
    list("# blacklist amdgpu\n").fails(Cause::DriverNotLoaded, &[]);

    let modules = |text| idle().file("/lib/modules/6.12.9-amd64/modules.dep", text);
    modules("kernel/amdgpu/amdgpu.ko.xz:\n").fails(Cause::DriverNotLoaded, &[]);
    let cloud = modules("kernel/fs/xfs.ko:\n").file("/etc/os-release", "VERSION_ID=1\nID=ubuntu\n");
    cloud.fails(Cause::DriverNotInstalled, &["apt install linux-modules-extra-$(uname -r)"]);
}

#[test]
fn the_driver_does_not_serve_the_card() {
    let unlisted = || Machine::new().refuse(&format!("{NODES}/1/gpu_id"), Errno::ENOENT);
    let unbound = || unlisted().without(CARD).card(CARD, "0x1002", "0x030000", None);
    unbound().fails(Cause::CardNotTaken, &["firmware", "dmesg"]);
    let causes = [Cause::CardNotTaken, Cause::OldKernel];
    unbound().file(KERNEL, "6.8.0-51-generic").gives(0, &causes, &["Linux 6.12 or later"]);
    unlisted().fails(Cause::CardNotListed, &["0000:03:00.0", "PCI rejects atomics"]);
    // Newer kernels refuse to open the node when they have no GPU.
    unlisted().refuse(KFD, Errno::EINVAL).fails(Cause::CardNotListed, &[]);
    unlisted().without(CARD).fails(Cause::NoCard, &[]);

    let loaded = Machine::without_amdgpu(Some("amdgpu"));
    loaded.fails(Cause::NoAmdkfd, &["CONFIG_HSA_AMD=y"]);
}

#[test]
fn the_driver_fails() {
    Machine::new().refuse(KFD, Errno::EINVAL).fails(Cause::DriverError, &["EINVAL", "reset"]);
    let properties = format!("{NODES}/1/properties");
    Machine::new().refuse(&properties, Errno::EIO).fails(Cause::DriverError, &[&properties]);

    // The first few ioctls only find the GPU.
    let sound = Machine::new();
    Diagnosis::of(&sound.system, sound.host.clone());
    let machine = Machine::new();
    (4..sound.host.0.calls().ioctl).for_each(|nth| machine.host.0.fail_ioctl(nth, Errno::EIO));
    machine.fails(Cause::DriverError, &["GPU 0 cannot start", "EIO"]);
}

#[test]
fn the_user_lacks_a_group() {
    let join = "    sudo usermod -aG render \"$USER\"\n";
    Machine::new().denied().fails(Cause::NotInGroup, &[KFD, RENDER, join]);
    Machine::new().refuse(RENDER, Errno::EACCES).fails(Cause::NotInGroup, &[RENDER, join]);

    let joined = || Machine::new().denied().file("/etc/group", "render:x:993:bob,ann\n");
    joined().fails(Cause::GroupNotInEffect, &["Log in again", "    newgrp render\n"]);
    joined().file("/etc/passwd", "").set("USER", "ann").fails(Cause::GroupNotInEffect, &[]);

    let causes = [Cause::NotInGroup, Cause::GroupNotInEffect];
    Machine::new().denied().node(RENDER, 44, 0o660).gives(0, &causes, &[join, "newgrp video"]);
    let odd = Machine::new().denied().file("/etc/group", "a;b\x1b:x:993:\n");
    odd.fails(Cause::NotInGroup, &[r"-aG 'a;b\u{1b}' "]);
}

#[test]
fn no_group_would_do() {
    let closed = |group, mode| Machine::new().refuse(KFD, Errno::EACCES).node(KFD, group, mode);
    closed(993, 0o600).fails(Cause::DeviceMode, &["/etc/udev/rules.d/70-render.rules"]);
    closed(0, 0o660).fails(Cause::DeviceMode, &[]);
    closed(1000, 0o660).fails(Cause::SecurityPolicy, &["AppArmor"]);
    let podman = closed(0, 0o666).file("/run/.containerenv", "");
    podman.fails(Cause::SecurityPolicy, &["container_use_devices"]);
}

#[test]
fn a_container_lacks_something() {
    let docker = || Machine::new().file("/.dockerenv", "");
    let podman = || Machine::new().file("/run/.containerenv", "");
    let pod = || docker().set("KUBERNETES_SERVICE_HOST", "x");
    let lxc = || Machine::new().set("container", "lxc");
    let devices = "docker run --device /dev/kfd --device /dev/dri IMAGE";
    docker().refuse(KFD, Errno::ENOENT).fails(Cause::DeviceNotGiven, &[KFD, devices]);
    podman().refuse(RENDER, Errno::ENOENT).fails(Cause::DeviceNotGiven, &[RENDER, "podman run"]);
    pod().refuse(KFD, Errno::ENOENT).fails(Cause::DeviceNotGiven, &["amd.com/gpu"]);
    lxc().refuse(KFD, Errno::ENOENT).fails(Cause::DeviceNotGiven, &["device cgroup"]);
    Machine::new().refuse(KFD, Errno::ENOENT).fails(Cause::DeviceMissing, &["udevadm trigger"]);

    docker().denied().fails(Cause::NotInGroup, &["--group-add 993"]);
    podman().denied().fails(Cause::NotInGroup, &["--group-add keep-groups"]);
    pod().denied().fails(Cause::NotInGroup, &["Add 993 to supplementalGroups"]);
    lxc().refuse(KFD, Errno::EACCES).node(KFD, 65534, 0o660).fails(Cause::NotInGroup, &["not map"]);
}

#[test]
fn a_device_cgroup_withholds_something() {
    let gpu = format!("{NODES}/1/gpu_id");
    let docker = || Machine::new().file("/.dockerenv", "");
    docker().refuse(KFD, Errno::EPERM).fails(Cause::DeviceCgroup, &["a volume is not enough"]);
    docker().refuse(&gpu, Errno::EPERM).fails(Cause::DeviceCgroup, &["--device /dev/dri"]);
    Machine::new().refuse(RENDER, Errno::EPERM).fails(Cause::DeviceCgroup, &["DeviceAllow"]);
    let job = Machine::of("gfx1100+gfx1100".parse().unwrap()).set("SLURM_JOB_ID", "7");
    job.refuse(&gpu, Errno::EPERM).gives(1, &[Cause::DeviceCgroup], &["srun --gpus=1"]);
}

#[test]
fn variables_hide_gpus() {
    let pair = || Machine::of("gfx1100+gfx1100".parse().unwrap());
    for variable in crate::system::VISIBILITY {
        let unset = format!("    unset {variable}\n");
        for value in ["", "-1", "2", "all", "GPU-ffff", "0 1"] {
            pair().set(variable, value).fails(Cause::Hidden, &[&unset, "the last is 1"]);
        }
        pair().set(variable, "1").gives(1, &[Cause::Hidden], &["1 of 2 GPUs", &unset]);
    }
    let both = pair().set("ROCR_VISIBLE_DEVICES", "1").set("HIP_VISIBLE_DEVICES", "1");
    both.fails(Cause::Hidden, &["ROCR_VISIBLE_DEVICES leaves", "the last is 0", "unset HIP_"]);
    pair().set("HIP_VISIBLE_DEVICES", "1,0").set("CUDA_VISIBLE_DEVICES", "").gives(2, &[], &[]);
}

#[test]
fn variables_change_a_gpu_or_make_no_sense() {
    for variable in ["HSA_OVERRIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION_1"] {
        let (unset, set) = (format!("unset {variable}\n"), |to| Machine::new().set(variable, to));
        set("10.3.0").fails(Cause::Override, &["gfx1030", &unset]);
        set("11.0.1").gives(1, &[Cause::Override], &["a gfx1100, the code of a gfx1101", &unset]);
        set("11.0.0").gives(1, &[], &[]);
        set("gfx1100").fails(Cause::BadVariable, &["such as 11.0.0", &unset]);
    }
    let queues = Machine::new().set("GPU_MAX_HW_QUEUES", "0");
    queues.fails(Cause::BadVariable, &["unset GPU_MAX_HW_QUEUES\n"]);
}

#[test]
fn the_chip_or_the_kernel_is_old() {
    Machine::new().chip("90006").fails(Cause::UnknownChip, &["gfx906", "gfx90a"]);
    Machine::new().chip("130000").fails(Cause::UnknownChip, &["gfx1300"]);
    Machine::new().chip("0").file(KERNEL, "5.10.0").fails(Cause::OldKernel, &["Linux 5.10.0"]);
    let debian_12 = Machine::of(Config { driver_minor: 11, ..Config::default() });
    debian_12.gives(1, &[Cause::OldKernel], &["1.11, lacks sharing memory", "trap"]);
    let slot = Machine::of("gfx1100:no-atomics".parse().unwrap());
    slot.gives(1, &[Cause::NoAtomics], &["printf"]);
}
