//! Gives any unmodified program simulated AMD GPUs, at the system call boundary.
//!
//! A seccomp filter hands us the program's ioctls for amdkfd and DRM, and its calls that name a
//! file. Those that concern a GPU are answered from a [`Machine`], and the rest go on to the
//! kernel. A device node opens as a memfd, so that buffers and doorbells map natively. None of this
//! needs privileges, and it holds for static programs and across threads, forks and execs.
//!
//! ```
//! use sim_launcher::{Supervisor, simulate};
//!
//! let supervisor = Supervisor::take_signals();
//! let mut command = std::process::Command::new("/bin/sh");
//! command.args(["-c", "test -c /dev/kfd"]);
//! let status = simulate(Default::default(), supervisor, command, |machine| {
//!     assert_eq!(machine.take_findings(), []);
//! })?;
//! assert!(status.success());
//! # Ok::<(), sim_launcher::Error>(())
//! ```

mod agent;
mod caller;
mod client;
mod filter;
mod real_time;
mod seccomp;
mod server;
mod supervisor;
mod syscall;
mod tracee;
mod tree;
mod turns;

pub use supervisor::{Supervisor, exit_like};

use sim_device::{Config, Machine};
use std::process::{Command, ExitStatus};
use std::{io, path::PathBuf, thread};

/// Why a program could not be run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot run {program:?}")]
    Start { program: PathBuf, source: io::Error },
    #[error(
        "the simulator needs seccomp user notification, which this system refuses: \
         it takes Linux 5.19 or later, and a sandbox that allows the seccomp call"
    )]
    NoSeccomp(#[source] io::Error),
    #[error(
        "the simulator cannot run inside another simulator, or inside anything else that \
         intercepts system calls with seccomp: Linux allows one listener"
    )]
    Nested,
    #[error("cannot write the simulated topology to a temporary folder")]
    Tree(#[source] io::Error),
    #[error("cannot redirect the program's clock to virtual time, so it has read the real one")]
    RealClock(#[source] io::Error),
    #[error(transparent)]
    Config(#[from] sim_device::ConfigError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Runs a program on a simulated machine until it and all its descendants have ended.
///
/// `observe` is called often while the GPUs are in use, and once at the end, to take the machine's
/// findings and trace.
pub fn simulate(
    config: Config,
    supervisor: Supervisor,
    mut command: Command,
    mut observe: impl FnMut(&Machine),
) -> Result<ExitStatus, Error> {
    let machine = Machine::new(config.clone())?;
    let tree = tree::Tree::write(&config).map_err(Error::Tree)?;

    let handover = filter::put_on(&mut command, config.virtual_time)?;
    if config.virtual_time {
        turns::fix_addresses(&mut command);
    }

    // Starting the program takes calls that this thread must answer.
    let parent = thread::spawn(move || supervisor.run(command));
    let served = handover.receive().and_then(|listener| {
        let Some(listener) = listener else { return Ok(()) };
        let server = server::Server::new(&machine, &tree, listener, config.virtual_time);
        if config.virtual_time {
            return turns::serve(server, &mut observe);
        }
        real_time::serve(server, &mut observe);
        Ok(())
    });
    observe(&machine);
    let status = parent.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    served.and(status)
}

/// In one write, so that it does not mingle with the program's own messages.
fn warn(message: String) {
    _ = io::Write::write_all(&mut io::stderr(), format!("bellpull sim: {message}\n").as_bytes());
}

fn errno(error: impl Into<io::Error>) -> kfd::Errno {
    error.into().raw_os_error().map_or(kfd::Errno::EIO, kfd::Errno)
}
