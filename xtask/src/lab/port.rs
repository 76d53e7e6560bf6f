//! Loopback ports that stay free until a child process binds them, and across its restarts.
//!
//! Binding port 0 and closing the socket would race with every outgoing connection on the machine.
//! These ports lie below the range that the kernel hands out, so only another lab could want one,
//! and labs exclude each other by holding the UDP port of the same number.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

use super::runtime::{PATIENCE, poll};

const FIRST: u16 = 24_000;
const COUNT: u32 = 4096;

/// A TCP port that is the holder's to listen on. Until it does, connections are refused.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        // Moving on each time keeps a late client of a closed port away from the next server.
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let start = std::process::id().wrapping_mul(257);
        (0..COUNT)
            .map(|_| start.wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT)
            .find_map(|slot| Self::claim(FIRST + slot as u16))
            .with_context(|| format!("none of the {COUNT} loopback ports from {FIRST} is free"))
    }

    /// Waits for one particular port. It should be outside the range of [`Self::reserve`].
    pub fn wait_for(number: u16) -> Result<Self> {
        poll(&format!("port {number} to be free"), PATIENCE, || {
            Ok(Self::claim(number))
        })
    }

    fn claim(number: u16) -> Option<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let claim = UdpSocket::bind(address).ok()?;
        // A child that another thread is starting holds a copy of this socket until it executes.
        // Since the socket never listens, that copy keeps nobody from the port.
        let probe = TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(address.into()).ok()?;
        Some(Self {
            number,
            _claim: claim,
        })
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number()).into()
    }

    /// A number below 4096 that no other reserved port on this machine has.
    pub(super) fn slot(&self) -> u16 {
        self.number - FIRST
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_can_be_listened_on_but_not_reserved_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.number).is_none());
        TcpListener::bind(port.address()).unwrap();
    }
}
