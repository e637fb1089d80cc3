//! A node in a process of its own.

use std::net::SocketAddr;
use std::process::Command;

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};
use rustix::process::Signal;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::command::{Outcome, PATIENCE, Process, gyre, run, wait_for, wait_until};

pub const FREE_PORTS: [&str; 6] = ["--cql-port", "0", "--http-port", "0", "--link-port", "0"];

/// Tests take turns, since the ports of a stopped node must stay free for its return.
pub fn take_turn() -> ReentrantMutexGuard<'static, ()> {
    static TURN: ReentrantMutex<()> = ReentrantMutex::new(());
    TURN.lock()
}

pub fn serve(dir: &TempDir, options: &[&str]) -> Command {
    let mut command = gyre(&["serve", "--threads", "2", "--memory", "256MiB"]);
    command.arg("--dir").arg(dir.path()).args(options);
    command
}

/// Waits for the line that says that a node is ready, and gives its CQL, HTTP and link address.
pub fn ready_line(process: &mut Process) -> [SocketAddr; 3] {
    let line = wait_for("a node to be ready", || {
        assert!(process.is_running(), "the node exited: {}", process.stderr());
        Some(process.stdout()).filter(|output| output.ends_with('\n'))
    });
    let addresses: Vec<SocketAddr> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    addresses.try_into().expect("the line has three addresses")
}

pub struct Node {
    pub process: Process,
    pub dir: TempDir,
    pub id: String,
    pub cql: SocketAddr,
    pub http: SocketAddr,
    pub link: SocketAddr,
    _turn: ReentrantMutexGuard<'static, ()>,
}

impl Node {
    /// A cluster of one.
    pub fn found() -> Node {
        let [node] = Node::start(&[]);
        node
    }

    pub fn three() -> [Node; 3] {
        let first = Node::found();
        let [second, third] = first.add(&[]);
        [first, second, third]
    }

    /// Joins `N` nodes to this one's cluster, all at once.
    pub fn add<const N: usize>(&self, options: &[&str]) -> [Node; N] {
        let nodes = Node::start(&[&["--join", &*self.link.to_string()], options].concat());
        for node in &nodes {
            self.wait_to_see(node, true);
        }
        nodes
    }

    fn start<const N: usize>(options: &[&str]) -> [Node; N] {
        let _turn = take_turn();
        let started = [(); N].map(|()| {
            let dir = TempDir::new().unwrap();
            (Process::spawn(serve(&dir, options).args(FREE_PORTS)), dir)
        });
        started.map(|(process, dir)| Node::once_ready(process, dir))
    }

    pub fn once_ready(mut process: Process, dir: TempDir) -> Node {
        let [cql, http, link] = ready_line(&mut process);
        let mut node = Node { process, dir, id: String::new(), cql, http, link, _turn: take_turn() };
        let members = node.members();
        let own = members.iter().find(|member| member["cql_port"] == cql.port() && member["up"] == true);
        node.id = own.expect("a node lists itself")["id"].as_str().unwrap().into();
        node
    }

    pub fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        assert_eq!(self.process.finish().status.code(), None);
    }

    pub fn stop(&mut self) {
        self.process.signal(Signal::TERM);
        self.process.finish().succeeds();
    }

    /// Starts stopped nodes together, with nothing but their directories.
    pub fn restart(nodes: &mut [Node]) {
        for node in &mut *nodes {
            node.process = Process::spawn(&mut serve(&node.dir, &[]));
        }
        for node in nodes {
            assert_eq!(ready_line(&mut node.process), [node.cql, node.http, node.link]);
        }
    }

    /// The options with which another process takes this node's ports.
    pub fn ports(&self) -> [String; 3] {
        let ports = [("cql", self.cql), ("http", self.http), ("link", self.link)];
        ports.map(|(name, address)| format!("--{name}-port={}", address.port()))
    }

    pub fn members(&self) -> Vec<Json> {
        self.http("GET", "/v1/cluster", &Json::Null).1["nodes"].as_array().unwrap().clone()
    }

    /// What this node says of `other`.
    pub fn member(&self, other: &Node) -> Json {
        self.members().into_iter().find(|member| member["id"] == other.id).unwrap_or_default()
    }

    pub fn wait_to_see(&self, other: &Node, up: bool) {
        wait_until(&format!("{} to see {} with up = {up}", self.cql, other.cql), || {
            self.member(other)["up"] == up
        });
    }

    /// Runs an operator's command against this node.
    pub fn admin(&self, arguments: &[&str]) -> Outcome {
        self.admin_with_input(arguments, "")
    }

    pub fn admin_with_input(&self, arguments: &[&str], input: &str) -> Outcome {
        run(gyre(arguments).arg(format!("--host={}", self.http)), input)
    }

    pub fn shell(&self, arguments: &[&str], input: &str) -> Outcome {
        run(gyre(&["shell", &format!("--host={}", self.cql)]).args(arguments), input)
    }

    /// The rows that a script prints.
    #[track_caller]
    pub fn cql(&self, script: &str) -> Vec<Json> {
        self.shell(&["--format", "json", "-e", script], "").json_lines()
    }

    /// The status, and the body if it is JSON.
    pub fn http(&self, method: &str, route: &str, body: &Json) -> (u16, Json) {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("http://{}{route}", self.http));
        let response = match body {
            Json::Null => agent.run(request.body(()).unwrap()),
            _ => {
                agent.run(request.header("Content-Type", "application/json").body(body.to_string()).unwrap())
            }
        };
        let mut response = response.unwrap();
        (response.status().as_u16(), response.body_mut().read_json().unwrap_or_default())
    }
}

/// Waits until each of `nodes` lists exactly these, all up and with no change under way.
pub fn wait_for_ring(nodes: &[&Node]) {
    let is_settled = |member: &Json| {
        member["up"] == true
            && member["state"] == "normal"
            && nodes.iter().any(|node| member["id"] == node.id)
    };
    for node in nodes {
        wait_until(&format!("{} to see a ring of {}", node.cql, nodes.len()), || {
            let members = node.members();
            members.len() == nodes.len() && members.iter().all(is_settled)
        });
    }
}
