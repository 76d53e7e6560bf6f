//! The other proxies, each in front of one member and set up for the least CPU time.
//!
//! All verify the member, keep their connections and log nothing.
//! Like kubemeld, they send the member a credential of their own.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::h2load::Route;
use super::installed::program;
use super::usage::Usage;
use crate::lab::release::V1_34;
use crate::lab::{self, Access, Authority, Port, Process, Tool, process};

pub(super) struct Peer {
    pub(super) route: Route,
    _running: (Process, Port, TempDir),
}

impl Peer {
    pub(super) fn nginx(member: &Access, workers: usize) -> Result<Self> {
        let (upstream, token) = (member.url.trim_start_matches("https://"), &member.token);
        Self::start("nginx", member, |folder, address| {
            let config = format!(
                "daemon off; worker_processes {workers}; pid nginx.pid; error_log stderr;
                events {{ worker_connections 4096; }}
                http {{
                  access_log off; keepalive_requests 100000000;
                  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                  uwsgi_temp_path temp; scgi_temp_path temp;
                  upstream member {{ server {upstream}; keepalive 64; keepalive_requests 100000000; }}
                  server {{
                    listen {address} ssl http2;
                    ssl_certificate own.pem; ssl_certificate_key own.pem; ssl_protocols TLSv1.3;
                    http2_chunk_size 16k;
                    location / {{
                      proxy_pass https://member; proxy_http_version 1.1;
                      proxy_set_header Connection ''; proxy_set_header Authorization 'Bearer {token}';
                      proxy_ssl_protocols TLSv1.2 TLSv1.3; proxy_ssl_verify on;
                      proxy_ssl_trusted_certificate member.pem; proxy_ssl_name localhost;
                      proxy_max_temp_file_size 0; proxy_buffer_size 64k; proxy_buffers 8 64k;
                    }}
                  }}
                }}"
            );
            fs::write(folder.join("nginx.conf"), config)?;
            let mut command = process::command(program("nginx", "nginx-light")?);
            command.arg("-p").arg(folder);
            command.args(["-c", "nginx.conf", "-e", "stderr"]);
            Ok(command)
        })
    }

    /// `protocol` is what it speaks to the member: `h2` or `http/1.1`.
    pub(super) fn haproxy(member: &Access, protocol: &str, threads: usize) -> Result<Self> {
        let (upstream, token) = (member.url.trim_start_matches("https://"), &member.token);
        Self::start("haproxy", member, |folder, address| {
            let config = format!(
                "global
                  maxconn 2000
                  nbthread {threads}
                  tune.bufsize 65536
                  tune.h2.initial-window-size 1048576
                defaults
                  mode http
                  timeout connect 5s
                  timeout client 5m
                  timeout server 5m
                listen member
                  bind {address} ssl crt own.pem alpn h2,http/1.1
                  http-reuse always
                  http-request set-header Authorization 'Bearer {token}'
                  server member {upstream} ssl verify required ca-file member.pem alpn {protocol}\n"
            );
            fs::write(folder.join("haproxy.cfg"), config)?;
            let mut command = process::command(program("haproxy", "haproxy")?);
            command.args(["-db", "-f", "haproxy.cfg"]);
            Ok(command)
        })
    }

    /// It has no TLS, and so no HTTP/2, toward its clients.
    pub(super) fn kubectl(member: &Access) -> Result<Self> {
        let mut peer = Self::start("kubectl proxy", member, |folder, address| {
            lab::write_kubeconfig(&folder.join("kubeconfig"), &[member])?;
            let mut command = process::command(Tool::Kubectl(V1_34).path()?);
            command
                .env_clear()
                .args(["proxy", "--kubeconfig=kubeconfig"]);
            command.arg(format!("--port={}", address.port()));
            Ok(command)
        })?;
        let url = &mut peer.route.access.url;
        *url = url.replace("https:", "http:");
        Ok(peer)
    }

    fn start(
        name: &str,
        member: &Access,
        command: impl FnOnce(&Path, SocketAddr) -> Result<Command>,
    ) -> Result<Self> {
        let (folder, port, authority) =
            (lab::scratch("peer")?, Port::reserve()?, Authority::new()?);
        let own = authority.server()?;
        fs::write(folder.path().join("own.pem"), own.certificate + &own.key)?;
        fs::write(folder.path().join("member.pem"), &member.ca)?;
        let mut command = command(folder.path(), port.address())?;
        let mut process = Process::spawn(name, command.current_dir(folder.path()))?;
        process.wait_until("it listens", |_| TcpStream::connect(port.address()).is_ok())?;
        let access = Access {
            ca: authority.root.certificate,
            ..member.at(&format!("https://{}", port.address()))
        };
        Ok(Self {
            route: Route {
                access,
                usage: Some(Usage(process.id())),
            },
            _running: (process, port, folder),
        })
    }
}
