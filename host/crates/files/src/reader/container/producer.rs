//! Reads what another thread unpacks: to spare the reading thread, and for libraries whose readers borrow their archive.

use std::io::{self, BufWriter, Cursor, Read, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use dirtygate_record::BATCH_BYTES;
use dirtygate_record::error::{Context, Result};

enum Message {
    Bytes(Vec<u8>),
    End(io::Result<()>),
}

/// Writing fails once the reader has gone.
pub(super) struct Sink(SyncSender<Message>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(Message::Bytes(bytes.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Produced {
    messages: Receiver<Message>,
    bytes: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Read for Produced {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.has_ended && self.bytes.position() == self.bytes.get_ref().len() as u64 {
            match self.messages.recv() {
                Ok(Message::Bytes(bytes)) => self.bytes = Cursor::new(bytes),
                Ok(Message::End(ended)) => {
                    ended?;
                    self.has_ended = true;
                }
                Err(_) => return Err(io::Error::other("unpacking it failed before its end")),
            }
        }
        self.bytes.read(buffer)
    }
}

/// What `produce` writes, and then its error if it has one.
pub(super) fn spawn(
    produce: impl FnOnce(&mut BufWriter<Sink>) -> Result + Send + 'static,
) -> Result<impl Read + Send> {
    let work = |sender: SyncSender<Message>| {
        let mut out = BufWriter::with_capacity(BATCH_BYTES, Sink(sender));
        produce(&mut out).map_err(io::Error::other).and_then(|()| out.flush())
    };
    start(work).or_failed("can't start a thread")
}

/// What `input` gives, as soon as it does.
pub(super) fn read_ahead(mut input: impl Read + Send + 'static) -> io::Result<impl Read + Send> {
    start(move |sender| {
        let mut buffer = vec![0; BATCH_BYTES];
        let mut sink = Sink(sender);
        loop {
            match input.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(len) => sink.write_all(&buffer[..len])?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    })
}

fn start(work: impl FnOnce(SyncSender<Message>) -> io::Result<()> + Send + 'static) -> io::Result<Produced> {
    let (sender, messages) = sync_channel(2);
    std::thread::Builder::new().name("unpack".into()).spawn(move || {
        let ended = work(sender.clone());
        let _ = sender.send(Message::End(ended));
    })?;
    Ok(Produced { messages, bytes: Cursor::default(), has_ended: false })
}
