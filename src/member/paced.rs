//! A socket that stops listening for a moment while a long reply trickles in.
//!
//! Newer API servers send a list as they encode it, 4 KiB at a time, and being woken for each piece
//! costs more than all the work on it. During a pause the kernel collects them. Sending anything
//! ends the pause, so a small request beside a long reply is delayed by one pause at most.
//!
//! Without the pauses, a list of 250 pods from Kubernetes 1.34 costs 1.6 times the CPU.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// Timers round up, so this takes one to two milliseconds.
const PAUSE: Duration = Duration::from_millis(1);
/// A reply counts as long past this many bytes, which is more than most single objects have.
const LONG_REPLY: usize = 32 << 10;
/// A piece that is smaller than this is part of a trickle.
const MAX_TRICKLE: usize = 20 << 10;

pub(super) struct Paced {
    /// One of these two is there, unless listening again has failed.
    listening: Option<TcpStream>,
    pause: Option<Pause>,
    /// What has been read since the last write, or since a pause in which nothing came.
    streak: usize,
    /// What has been read since the socket was last empty.
    latest: usize,
    is_write_blocked: bool,
    /// Counts the bytes that arrive on all sockets of the member.
    received: Arc<AtomicUsize>,
}

struct Pause {
    socket: std::net::TcpStream,
    end: Pin<Box<Sleep>>,
    reader: Waker,
}

impl Paced {
    pub(super) fn new(socket: TcpStream, received: Arc<AtomicUsize>) -> Self {
        Self {
            listening: Some(socket),
            pause: None,
            streak: 0,
            latest: 0,
            is_write_blocked: false,
            received,
        }
    }

    /// Ends any pause.
    fn socket(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if let Some(pause) = self.pause.take() {
            self.listening = Some(TcpStream::from_std(pause.socket)?);
        }
        let socket = self.listening.as_mut().map(Pin::new);
        socket.ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn write<T>(
        &mut self,
        write: impl FnOnce(Pin<&mut TcpStream>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if let Some(pause) = &self.pause {
            pause.reader.wake_by_ref();
        }
        let written = write(self.socket()?);
        (self.streak, self.is_write_blocked) = (0, written.is_pending());
        written
    }
}

impl AsyncRead for Paced {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        loop {
            if let Some(pause) = &mut this.pause {
                pause.reader.clone_from(context.waker());
                ready!(pause.end.as_mut().poll(context));
                if pause.socket.peek(&mut [0]).is_err() {
                    this.streak = 0;
                }
            }
            let before = buffer.filled().len();
            if this.socket()?.poll_read(context, buffer)?.is_ready() {
                let read = buffer.filled().len() - before;
                this.received.fetch_add(read, Ordering::Relaxed);
                (this.streak, this.latest) = (this.streak.saturating_add(read), this.latest + read);
                return Poll::Ready(Ok(()));
            }
            let trickles = (1..MAX_TRICKLE).contains(&std::mem::take(&mut this.latest));
            let pauses = trickles && this.streak > LONG_REPLY && !this.is_write_blocked;
            let Some(socket) = this.listening.take_if(|_| pauses) else {
                return Poll::Pending;
            };
            this.pause = Some(Pause {
                socket: socket.into_std()?,
                end: Box::pin(sleep(PAUSE)),
                reader: context.waker().clone(),
            });
        }
    }
}

impl AsyncWrite for Paced {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut()
            .write(|socket| socket.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut()
            .write(|socket| socket.poll_write_vectored(context, pieces))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// TCP has nothing to flush.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().write(|socket| socket.poll_shutdown(context))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_trickle_pauses_the_socket_and_nothing_is_lost_however_a_pause_ends() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut near = Paced::new(
            TcpStream::connect(listener.local_addr().unwrap())
                .await
                .unwrap(),
            Arc::default(),
        );
        let (mut far, mut piece) = (listener.accept().await.unwrap().0, [0; 4096]);
        far.set_nodelay(true).unwrap();
        let mut pauses = 0;
        for number in 0..60 {
            far.write_all(&[number; 4096]).await.unwrap();
            near.read_exact(&mut piece).await.unwrap();
            assert_eq!(piece, [number; 4096]);
            assert!(near.read(&mut piece).now_or_never().is_none());
            assert!(number >= 8 || near.pause.is_none());
            pauses += usize::from(near.pause.is_some());
            if number % 20 == 19 {
                near.write_u8(number).await.unwrap();
                assert!(near.pause.is_none());
                assert_eq!(far.read_u8().await.unwrap(), number);
            }
        }
        assert!(pauses > 0);
        drop(far);
        assert_eq!(near.read(&mut piece).await.unwrap(), 0);
    }
}
