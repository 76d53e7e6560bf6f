//! The listening sockets of the API and of the probes.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::error::ServerError;

/// `setting` is the flag or config key that chose `address`.
pub(super) async fn listen(
    address: SocketAddr,
    setting: &'static str,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    let mut bound = TcpListener::bind(address).await;
    // `[::]` is every address of both families, so it has to work on a kernel without IPv6 too.
    if address.ip() == Ipv6Addr::UNSPECIFIED
        && bound
            .as_ref()
            .is_err_and(|it| it.kind() != ErrorKind::AddrInUse)
    {
        bound = TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    let bound = bound.and_then(|socket| socket.local_addr().map(|bound| (socket, bound)));
    bound.map_err(|source| ServerError::Listen {
        address,
        setting,
        source,
    })
}

pub(super) async fn next_connection(socket: &TcpListener) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                // Usually the limit of open files, which closing connections will lift.
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(200)).await;
            }
        }
    }
}
