//! A client's calls that have not ended, in the runs in which they are sent.

use std::time::Duration;

use crate::protocol::app::{Posted, Posts, Promise, Spares, weight};
use crate::protocol::calls::Numbered;
use crate::protocol::time::Time;
use vcast_wire::channel_message::Collect;
use vcast_wire::frame::{Order, PREFIX_LEN};
use vcast_wire::ids::ViewNumber;
use vcast_wire::runs::{RUN_LEN, write_request};

struct Call {
    /// Where its frame starts in its run.
    start: u32,
    is_open: bool,
    promise: Option<Promise>,
}

/// Consecutive calls that were taken at one time, and that ask alike. A host relays all of them in one frame, or none.
pub struct OpenRun {
    pub order: Order,
    pub collect: Collect,
    pub deadline: Time,
    /// The founding date and the view in which they were first sent, if they have been.
    pub first_sent: Option<(u64, ViewNumber)>,
    calls: Vec<Call>,
    /// How many of them are open.
    open: usize,
    frames: Vec<u8>,
}

impl OpenRun {
    /// Where the frame of the call at `place` starts, or else where the last ends.
    #[inline]
    fn start_of(&self, place: usize) -> usize {
        self.calls.get(place).map_or(self.frames.len(), |call| call.start as usize)
    }

    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// The frames of each stretch of calls that are still open, with the place of its first call.
    pub fn stretches(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut end = 0;
        self.calls.chunk_by(|one, next| one.is_open == next.is_open).filter_map(move |calls| {
            let start = end;
            end += calls.len();
            calls[0].is_open.then(|| (start, &self.frames[self.start_of(start)..self.start_of(end)]))
        })
    }
}

/// What was kept of a call until it ended.
pub struct Closed {
    pub order: Order,
    pub weight: usize,
    pub promise: Option<Promise>,
}

pub struct OpenCalls {
    posted: Posts<Posted>,
    /// Each is under the number of its first call.
    runs: Numbered<OpenRun>,
    spare_calls: Spares<Call>,
    spare_frames: Spares<u8>,
    /// Only a lone request makes a run longer than this.
    run_len: usize,
    /// No call times out before this.
    earliest: Time,
}

impl OpenCalls {
    /// A frame of a member's log has room for a run of `max_len` bytes.
    pub fn new(posted: Posts<Posted>, max_len: usize) -> Self {
        let (runs, spare_calls, spare_frames) = Default::default();
        Self { posted, runs, spare_calls, spare_frames, run_len: RUN_LEN.min(max_len), earliest: Time::NEVER }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn any_was_sent(&self) -> bool {
        self.runs.iter().any(|(_, run)| run.first_sent.is_some())
    }

    /// The number of the oldest.
    pub fn first(&self) -> Option<u64> {
        let (first, run) = self.runs.iter().next()?;
        Some(first + run.calls.iter().position(|call| call.is_open)? as u64)
    }

    pub fn deadline(&self) -> Time {
        self.earliest
    }

    /// The runs that start with the call `id` or a later one, each with the number of its first call.
    pub fn runs_from(&mut self, id: u64) -> impl Iterator<Item = (u64, &mut OpenRun)> {
        self.runs.iter_mut_from(id)
    }

    /// Opens the calls that the application has made.
    pub fn take_posted(&mut self, now: Time) {
        let Self { posted, runs, spare_calls, spare_frames, run_len, earliest } = self;
        // The run that is being filled, with the number of its first call and its time-out.
        let mut latest: Option<(u64, u32, OpenRun)> = None;
        posted.drain(|id, Posted { collect, timeout, order, promise, .. }, request| {
            let must_end = |(_, its_timeout, run): &mut (u64, u32, OpenRun)| {
                (run.order, run.collect, *its_timeout) != (order, collect, timeout)
                    || run.frames.len() + PREFIX_LEN + request.len() > *run_len
            };
            if let Some((first, _, run)) = latest.take_if(must_end) {
                runs.insert(first, run);
            }
            let (_, _, run) = latest.get_or_insert_with(|| {
                let deadline = now + Duration::from_millis(timeout.into());
                *earliest = deadline.min(*earliest);
                let (calls, frames) = (spare_calls.take(), spare_frames.take());
                (id, timeout, OpenRun { order, collect, deadline, first_sent: None, calls, open: 0, frames })
            });
            run.calls.push(Call { start: run.frames.len() as u32, is_open: true, promise });
            run.open += 1;
            spare_frames.reserve(&mut run.frames, PREFIX_LEN + request.len());
            write_request(&mut run.frames, request);
        });
        if let Some((first, _, run)) = latest {
            runs.insert(first, run);
        }
    }

    pub fn free_spares(&mut self) {
        (self.spare_calls, self.spare_frames) = Default::default();
    }

    /// The calls whose deadlines are `until` or earlier, each with whether it has been sent. The caller must end them.
    pub fn take_late(&mut self, until: Time) -> Vec<(u64, bool)> {
        let (mut late, mut earliest) = (Vec::new(), Time::NEVER);
        for (first, run) in self.runs.iter() {
            if run.deadline <= until {
                let open = (first..).zip(&run.calls).filter(|(_, call)| call.is_open);
                late.extend(open.map(|(id, _)| (id, run.first_sent.is_some())));
            } else {
                earliest = earliest.min(run.deadline);
            }
        }
        self.earliest = earliest;
        late
    }

    /// Ends the call `id`, unless it has ended before.
    #[inline]
    pub fn end(&mut self, id: u64) -> Option<Closed> {
        let (first, run) = self.runs.at_or_before(id)?;
        let place = (id - first) as usize;
        let call = run.calls.get_mut(place).filter(|call| call.is_open)?;
        call.is_open = false;
        let promise = call.promise.take();
        let len = run.start_of(place + 1) - run.start_of(place) - PREFIX_LEN;
        let closed = Closed { order: run.order, weight: weight(len), promise };
        run.open -= 1;
        if run.open == 0
            && let Some(run) = self.runs.remove(first)
        {
            self.spare_calls.give_back(run.calls);
            self.spare_frames.give_back(run.frames);
        }
        Some(closed)
    }
}
