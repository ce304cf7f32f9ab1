//! An export's handle: one file descriptor that says what it is, and whether it still holds.
//!
//! The driver's descriptor tells neither where the buffer lies in its chunk, nor that the exporter
//! has since given that chunk to another. So the handle is one end of a socket pair, in which one
//! message waits with those figures and the driver's descriptor. Importers only peek at it. The
//! exporter holds the other end, and so hangs up when the export ends or its process does.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};

use crate::{Error, Result, hip_code};

/// It names the form of the message too.
const MARK: [u8; 16] = *b"graphmem export1";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Message {
    mark: [u8; 16],
    chunk_size: u64,
    start: u64,
    end: u64,
}

pub(super) struct Contents {
    /// The driver's descriptor.
    pub(super) chunk: OwnedFd,
    pub(super) chunk_size: u64,
    /// The buffer, as offsets in the chunk.
    pub(super) bytes: Range<u64>,
}

#[derive(Debug)]
pub(super) struct Envelope {
    handle: OwnedFd,
    own_end: OwnedFd,
    /// A forked child has a copy of this value, and must not end its parent's export.
    process: u32,
}

fn failed(call: &'static str) -> impl Fn(Errno) -> Error {
    move |errno| Error::Driver { call, code: hip_code::UNKNOWN, message: errno.to_string() }
}

impl Envelope {
    pub(super) fn seal(contents: &Contents) -> Result<Self> {
        let pair =
            net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        let (handle, own_end) = pair.map_err(failed("socketpair"))?;
        let Range { start, end } = contents.bytes;
        let message = Message { mark: MARK, chunk_size: contents.chunk_size, start, end };
        let (mut space, chunk) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [contents.chunk.as_fd()]);
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&chunk));
        let bytes = [IoSlice::new(bytemuck::bytes_of(&message))];
        net::sendmsg(&own_end, &bytes, &mut rights, SendFlags::DONTWAIT)
            .map_err(failed("sendmsg"))?;
        Ok(Self { handle, own_end, process: std::process::id() })
    }

    pub(super) fn handle(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

impl Drop for Envelope {
    fn drop(&mut self) {
        // Closing would not hang up while a forked child has this end too.
        if self.process == std::process::id() {
            let _ = net::shutdown(&self.own_end, Shutdown::Both);
        }
    }
}

/// Reads a handle, and leaves it as it was.
pub(super) fn open(handle: BorrowedFd<'_>) -> Result<Contents> {
    let foreign = || Error::invalid("handle", "it is not the file descriptor of a graphmem export");
    let (mut message, mut space) =
        (Message::zeroed(), [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let bytes = &mut [IoSliceMut::new(bytemuck::bytes_of_mut(&mut message))];
    let received = net::recvmsg(handle, bytes, &mut rights, flags).map_err(|_| foreign())?;
    let Message { mark, chunk_size, start, end } = message;
    let is_complete =
        received.bytes == size_of::<Message>() && !received.flags.contains(ReturnFlags::TRUNC);
    if !(is_complete && mark == MARK && start < end && end <= chunk_size) {
        return Err(foreign());
    }
    if has_hung_up(handle)? {
        return Err(Error::invalid(
            "handle",
            "it is stale: its export has ended, or its process has",
        ));
    }
    let chunk = rights.drain().find_map(|it| match it {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    // The kernel leaves out a descriptor that this process has no room for.
    let chunk = chunk.ok_or(Errno::MFILE).map_err(failed("reading the handle"))?;
    Ok(Contents { chunk, chunk_size, bytes: start..end })
}

fn has_hung_up(handle: BorrowedFd<'_>) -> Result<bool> {
    let mut watched = [PollFd::new(&handle, PollFlags::HUP)];
    retry_on_intr(|| poll(&mut watched, Some(&Timespec::default()))).map_err(failed("poll"))?;
    Ok(watched[0].revents().contains(PollFlags::HUP))
}
