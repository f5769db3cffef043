//! Why a device node does not open.

use super::driver_error;
use super::finding::{Cause, Finding, quoted};
use crate::system::{Container, Permissions, System};
use kfd::Errno;

/// What a group looks like from a user namespace that does not map it (linux: `overflowgid`).
const UNMAPPED_GROUP: u32 = 65534;
const GROUP_READ_WRITE: u32 = 0o060;
const OTHERS_READ_WRITE: u32 = 0o006;

pub fn explain(system: &System, path: &str, errno: Errno) -> Finding {
    match (errno, system.nodes.get(path)) {
        (Errno::ENOENT, _) => missing(system, path),
        // File permissions give EACCES (linux: devcgroup_check_permission).
        (Errno::EPERM, _) => withheld(system, &format!("A device cgroup forbids {path}.")),
        (Errno::EACCES, Some(&permissions)) => denied(system, path, permissions),
        (Errno::EACCES, None) => security_policy(system, path),
        _ => driver_error(format!("{path} does not open: {errno}.")),
    }
}

fn missing(system: &System, path: &str) -> Finding {
    let Some(container) = system.container() else {
        let remedy = "A sandbox may hide it, as PrivateDevices= does from a systemd service. \
                      Otherwise, have the node made again:";
        return Cause::DeviceMissing
            .finding(format!("{path} does not exist."), remedy)
            .run("sudo udevadm trigger --action=add --subsystem-match=kfd --subsystem-match=drm");
    };
    give_devices(Cause::DeviceNotGiven, &format!("This container was not given {path}."), container)
}

/// A device cgroup keeps something from this process.
pub fn withheld(system: &System, problem: &str) -> Finding {
    let finding = |remedy| Cause::DeviceCgroup.finding(problem, remedy);
    if system.variables.contains_key("SLURM_JOB_ID") {
        finding("Slurm gives a job only the GPUs that it asks for:").run("srun --gpus=1 PROGRAM")
    } else if let Some(container) = system.container() {
        give_devices(Cause::DeviceCgroup, problem, container)
    } else {
        finding("If this is a systemd service, allow it the devices:").run(
            "sudo systemctl set-property SERVICE DeviceAllow='/dev/kfd rw' DeviceAllow='char-drm rw'",
        )
    }
}

const DEVICES: &str = "--device /dev/kfd --device /dev/dri";

fn give_devices(cause: Cause, problem: &str, container: Container) -> Finding {
    let finding = |remedy| cause.finding(problem, remedy);
    let restart = finding("Start the container with the devices; a volume is not enough:");
    match container {
        Container::Docker => restart.run(format!("docker run {DEVICES} IMAGE")),
        Container::Podman => restart.run(format!("podman run {DEVICES} IMAGE")),
        Container::Kubernetes => finding(
            "Run AMD's device plugin, and put `amd.com/gpu: 1` in the pod's resource limits.",
        ),
        Container::Other => {
            finding("Give it /dev/kfd and /dev/dri, and allow both in its device cgroup.")
        }
    }
}

fn denied(system: &System, path: &str, Permissions { group, mode }: Permissions) -> Finding {
    let allows = |bits| mode & bits == bits;
    if allows(OTHERS_READ_WRITE) || (allows(GROUP_READ_WRITE) && system.groups.contains(&group)) {
        return security_policy(system, path);
    } else if !allows(GROUP_READ_WRITE) || group == 0 {
        return closed_to_users(path);
    }
    let entry = find_by_id(system, "/etc/group", group);
    let name = entry.first().cloned().unwrap_or_else(|| group.to_string());
    let problem = format!("{path} is for the group {name}, which this process lacks.");
    let finding = |remedy| Cause::NotInGroup.finding(&problem, remedy);
    let restart = finding("Start the container with the group:");
    match system.container() {
        Some(Container::Podman) => {
            restart.run(format!("podman run {DEVICES} --group-add keep-groups IMAGE"))
        }
        Some(_) if group == UNMAPPED_GROUP => {
            finding("The container does not map the host's group. Map it, or run as one of it.")
        }
        Some(Container::Docker) => {
            restart.run(format!("docker run {DEVICES} --group-add {group} IMAGE"))
        }
        Some(Container::Kubernetes) => {
            finding(&format!("Add {group} to supplementalGroups in the pod's securityContext."))
        }
        _ if is_member(system, &entry) => Cause::GroupNotInEffect
            .finding(
                problem.as_str(),
                "You have joined it since this session began. Log in again or, for one shell:",
            )
            .run(format!("newgrp {}", quoted(&name))),
        _ => finding("Join it, and then log in again:")
            .run(format!("sudo usermod -aG {} \"$USER\"", quoted(&name))),
    }
}

/// The fields of a line of `/etc/passwd` or `/etc/group`, whose third is the id.
fn find_by_id(system: &System, file: &str, id: u32) -> Vec<String> {
    let (text, id) = (system.read(file), id.to_string());
    let line = text.lines().find(|line| line.split(':').nth(2) == Some(&id));
    line.iter().flat_map(|line| line.split(':')).map(Into::into).collect()
}

fn is_member(system: &System, group: &[String]) -> bool {
    let account = find_by_id(system, "/etc/passwd", system.user);
    // An account from a directory service is not in the file.
    let user = account.first().or(system.variables.get("USER"));
    user.zip(group.get(3)).is_some_and(|(user, members)| members.split(',').any(|it| it == user))
}

fn closed_to_users(path: &str) -> Finding {
    let rule = r#"KERNEL=="kfd|renderD*", GROUP="render", MODE="0660""#;
    Cause::DeviceMode
        .finding(
            format!("No group that a user could join may open {path}."),
            "On the host, give the nodes to the group render, join it, and then log in again:",
        )
        .run("sudo groupadd --force --system render")
        .run(format!("echo '{rule}' | sudo tee /etc/udev/rules.d/70-render.rules"))
        .run("sudo udevadm control --reload && sudo udevadm trigger")
        .run("sudo usermod -aG render \"$USER\"")
}

fn security_policy(system: &System, path: &str) -> Finding {
    let problem = format!("{path} is refused, and not by its own permissions.");
    let finding = |remedy| Cause::SecurityPolicy.finding(&problem, remedy);
    match system.container() {
        Some(_) => finding("If the host runs SELinux, let its containers use devices:")
            .run("sudo setsebool -P container_use_devices on"),
        None => finding("SELinux, AppArmor or a nodev mount may be why. The first two log it:")
            .run("sudo journalctl -b -g 'avc: +denied|apparmor=.DENIED'"),
    }
}
