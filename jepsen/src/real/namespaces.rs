//! A private network: this process is its router, and each node has a namespace with one link to it.
//!
//! A run first starts itself again as the first process of new user, network, mount and process
//! namespaces. So it needs no root and cannot reach the host's network, any number of runs can use the
//! same addresses, and when it ends, however it ends, the kernel kills all that it started.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::net::Ipv4Addr;
use std::process::{Child, Command, ExitStatus, Stdio};

use crate::cluster::{Failure, cannot};

/// Tells the second process which network namespace the first one is in.
const OUTSIDE: &str = "GYRE_JEPSEN_OUTSIDE";
const UNSHARE: [&str; 7] =
    ["--user", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"];
const NEEDS: &str = "make namespaces. A run needs Linux, `unshare` and `nsenter` from util-linux, `ip` from \
                     iproute2, and either root or unprivileged user namespaces";
const ROUTER: u8 = 254;

/// In the range that is set aside for tests of networks.
pub(super) fn address(node: u8) -> Ipv4Addr {
    Ipv4Addr::new(198, 18, 0, node)
}

fn run(command: &mut Command) -> Result<(), Failure> {
    let failed = cannot(format!("run {command:?}"));
    match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
        Err(error) => Err(failed(error.to_string())),
    }
}

/// `ip` is in `sbin`, which a user's path may lack.
fn command(program: &str) -> Command {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path);
    command
}

fn ip(words: &str) -> Result<(), Failure> {
    run(command("ip").args(words.split(' ')))
}

/// The proof that this process is in a network of its own.
pub struct Router(());

pub enum Side {
    Inside(Router),
    /// The second process has done the work, and ended so.
    Outside(ExitStatus),
}

/// Runs this program again, with the same arguments, in namespaces of its own, unless it is that second run.
pub fn isolate() -> Result<Side, Failure> {
    let own = std::fs::read_link("/proc/self/ns/net").map_err(cannot(NEEDS))?;
    if std::process::id() == 1 && std::env::var_os(OUTSIDE).is_some_and(|outside| outside != own) {
        ip("link set lo up")?;
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").map_err(cannot("forward packets"))?;
        return Ok(Side::Inside(Router(())));
    }
    let probe = ["nsenter", "--net=/proc/1/ns/net", "ip", "link", "add", "type", "veth"];
    run(command("unshare").args(UNSHARE).args(probe)).map_err(cannot(NEEDS))?;
    let program = std::env::current_exe().map_err(cannot("find this program"))?;
    let mut inside = command("unshare");
    inside.args(UNSHARE).arg(program).args(std::env::args_os().skip(1)).env(OUTSIDE, own);
    let mut inside = inside.stdin(Stdio::piped()).spawn().map_err(cannot(NEEDS))?;
    let _lifeline = inside.stdin.take();
    inside.wait().map(Side::Outside).map_err(cannot("wait for the run"))
}

impl Router {
    /// Ends when the first process is gone, whatever killed it.
    pub(super) fn abandoned(&self) -> impl Future<Output = ()> + use<> {
        let (gone, abandoned) = tokio::sync::oneshot::channel::<()>();
        std::thread::spawn(move || {
            let _ = std::io::stdin().read(&mut [0]);
            drop(gone);
        });
        async { drop(abandoned.await) }
    }

    /// Makes a node's namespace.
    pub(super) fn attach(&self, node: u8) -> Result<Host, Failure> {
        let mut keeper = command("unshare");
        keeper.args(["--net", "sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut host = Host(keeper.spawn().map_err(cannot(NEEDS))?);
        // The line comes from within the new namespace.
        host.0.stdout.take().map(|output| BufReader::new(output).lines().next());

        let (own, router, keeper) = (address(node), address(ROUTER), host.0.id());
        ip(&format!("link add node{node} up type veth peer name eth0 netns {keeper}"))?;
        ip(&format!("address add {router} peer {own} dev node{node}"))?;
        for words in [
            "link set lo up",
            "link set eth0 up",
            &format!("address add {own} peer {router} dev eth0"),
            &format!("route add {}/24 via {router}", address(0)),
        ] {
            run(host.command("ip").args(words.split(' ')))?;
        }
        Ok(host)
    }

    /// Drops every packet from one node to another, or stops doing so. Clients still reach both.
    pub(super) fn set_cut(&self, (from, to): (u8, u8), is_cut: bool) -> Result<(), Failure> {
        let verb = if is_cut { "add" } else { "delete" };
        ip(&format!("rule {verb} from {} to {} blackhole", address(from), address(to)))
    }
}

/// A network namespace, which outlasts the node's processes. A process that does nothing keeps it.
pub(super) struct Host(Child);

impl Host {
    /// `nsenter` becomes the program, so signals to the child reach it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.0.id())).arg(program);
        command
    }
}

impl Drop for Host {
    /// Waiting closes the keeper's input, at which it ends.
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
