//! Hooks through which tests prove that rare branches run and that each rule is needed.
//! Outside tests they compile to nothing.

/// A rule that a test can switch off, to see its counterexample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A message waits for what its stamp names.
    CausalWait,
    /// `Total` messages wait for the token holder's sets-order.
    SetsOrder,
    /// A `Safe` run waits until it is stable.
    SafeGate,
    /// Bytes and acknowledgements count only in the view that their datagram names.
    ViewFence,
    /// What is held past the cut is discarded.
    DiscardPastCut,
    /// The token holder appends the entry before it schedules the run.
    EntryBeforeRun,
    /// Vector time is published before the event is handed over.
    PublishBeforeHandover,
    /// A wedged member acknowledges nothing further.
    WedgeStopsAcks,
    /// A member reports its own log up to a frame boundary at or past all that it transmitted.
    ReportWholeFrames,
    /// A proposal waits for every member that is not suspected.
    AwaitUnsuspected,
    /// A proposer adopts the accepted proposal of highest ballot.
    AdoptAccepted,
    /// Requests for missing bytes never count toward stability.
    FetchIsNotAck,
    /// Only members whose reports formed the cut finish the view.
    OnlyReportersFinish,
    /// A leave takes effect only in a cut that reaches the leaver's final position.
    LeaveAfterFinal,
    /// That position is fixed only once no claim is open, and once there is a view to send in.
    LeaveAwaitsSends,
    /// What a flush takes up of a member's log no longer counts as waiting for the engine.
    FlushMakesRoom,
    /// A member goes on from no position in its own log that it has not found to be a frame boundary.
    OwnFramesStayWhole,
    /// Members awaiting state rank after their donors and never outnumber those with state.
    StateKeepsQuorum,
    /// A joiner spills runs and frees its rings while its state arrives.
    JoinerSpills,
    /// A sender's window does not wait for a receiver that has fallen silent.
    WindowLeavesLaggards,
    /// The token holder of a large view announces the members that are behind apart from the rest.
    StragglersStandApart,
    /// A member that misses the token holder's heartbeats multicasts its own again.
    RelayNeedsTokenHolder,
    /// A heartbeat that carries no bytes of a log leaves in single datagrams of the smallest size.
    HeartbeatsFitAnyPath,
    /// Such a laggard stays one until it is within a window of the rest.
    LaggardStaysUntilNear,
    /// A sender leaves a laggard enough of its link to gain.
    LaggardGains,
    /// A joiner whose transfer failed is given the next donor.
    DonorsRotate,
    /// An ICMP error counts only if it quotes a datagram that was sent to that address.
    IcmpQuotesSent,
    /// A member tests a peer's port if another has found it closed.
    ClosedPortIsShared,
    /// A client whose host does not answer asks the other members about it.
    OutsiderAsksOthers,
    /// A member that keeps being excluded waits longer each time before it joins again.
    FlappingMemberWaits,
    /// A view has no more joiners than each of its members has mapped rings for.
    ReserveBeforeConsent,
    /// A view's order log takes the ring of the view before the last.
    ReuseOrderLog,
    /// A joiner or listener gives up on a donor that writes nothing.
    SilentDonorTimesOut,
    /// A donor is not slow while it writes state, or waits for its joiner to take it.
    WritingIsProgress,
    /// A member that the group counts on leaves once nobody reads its events.
    UnreadMemberLeaves,
    /// A member whose application has panicked counts as failed, and not as one that left.
    PanicIsFailure,
    /// A process backs one founding at a time.
    OneFounding,
    /// An ancestor beats its refounded descendant.
    AncestorWins,
    /// A lineage with state beats one that has none, or that was founded later, even without a quorum.
    StateWins,
    /// A quorum includes as many holders as the floor.
    QuorumFillsFloor,
    /// Joiners and members without state are no holders.
    OnlyHoldersCount,
    /// A member that says that it has the state is a holder, though its view does not know.
    SettledMemberIsHolder,
    /// Slowness and bad links take no view below the floor.
    NextViewKeepsFloor,
    /// A graceful leave lowers the size of the group.
    LeavesLowerSize,
    /// A join restores it.
    JoinsRestoreSize,
    /// A refounding may lose history if one of its members has accepted a next view.
    AcceptedViewMayExist,
    /// A member does not refound by itself while it hears one in a later view of its group.
    NoRefoundingPastLaterView,
    /// A side that has refounded does not answer, in the old view, the members that it left behind.
    RefoundersFallSilent,
    /// A blocked member keeps in touch with all the members of a blocked rival.
    StrandedAreGreeted,
    /// A donor without a quorum ends its transfers to joiners that it cannot reach.
    BlockedDonorStops,
    /// The last holder does not leave during a transfer.
    LastHolderFinishesTransfer,
    /// Excluded members do not found a rival group by themselves.
    FormerMembersWait,
    /// A remembered address counts only for the member that had it.
    AddressKeepsItsName,
    /// A peer that answers no ping is suspected, though its multicast is heard.
    PingsMustBeAnswered,
    /// A causal message waits until its causes in other groups have spread.
    CausesSpreadFirst,
    /// Those causes are what the node had sent and been handed at the claim, and nothing later.
    CaptureAtSend,
    /// A flush does not report a frame that waits for them.
    FenceHoldsInFlush,
    /// A member has a cause once it is queued, past the gate, and not when it is scheduled.
    QueuedPastGate,
    /// A joiner has causes only once it has read the state of its current life.
    CaughtUpWithOwnState,
    /// A member that no ballot reaches is told that it is blocked, if its peers stay wedged.
    WedgedPeersBlock,
    /// A pong that later ones have long overtaken is no sample of the round trip.
    StragglersAreNoSamples,
    /// A joiner does not go on greeting by unicast a process whose multicast it hears.
    CrowdsGreetByMulticast,
    /// A channel between members takes only what was sent in the lineage of its receiver.
    ChannelsKeepLineage,
    /// A relay does not take the delivery of a client's earlier attempt for that of the current one.
    RelayKnowsItsAttempt,
    /// A relayed request counts only in the view that it was written in.
    RelayInOneView,
    /// A member does not take a retry for the latest request of a client that it does not know.
    RetryTeachesNothing,
    /// A listener is sent only runs that are stable.
    ListenersGetStable,
    /// A client that leaves is told that its requests were delivered only once they are stable.
    ClientLeavesWhenStable,
    /// A command counts as not done only if it was never sent, or a committed close rules it out.
    NotDoneIsCertain,
    /// A query waits until a majority has confirmed the leader's epoch after its arrival.
    QueriesAwaitConfirmation,
    /// A query waits until the leader has applied all that it had appended at its arrival.
    QueriesAwaitApplied,
    /// A new connection goes on from the output that the client has taken, so that it is handed nothing twice.
    OutputResumes,
    /// A voter syncs its vote before it gives it.
    SyncVoteFirst,
    /// A follower counts toward a commit only with what it has synced.
    AcknowledgeOnlySynced,
    /// A journal's bytes and acknowledgements count only in the epoch that their datagram names.
    EpochFence,
    /// A majority commits only an entry of the leader's own epoch, and with it all before.
    CommitOwnEpoch,
    /// The voters change only once the epoch has committed an entry, and the change before is committed.
    OneChangeAtATime,
    /// The voters that count are those that a journal names last, whether or not that is known to be committed.
    LatestVotersCount,
    /// When a name returns with a new identity, the old one is removed before the new one is added.
    OldIdentityGoesFirst,
    /// An entry commits by more than half of the voters.
    StrictMajority,
    /// No election is held until every founder has synced the founding.
    AllFoundersSync,
    /// Nobody founds a journal while a member with one is present.
    FoundOnlyWithoutJournal,
    /// A member whose journal is of another founding is refused.
    FoundingsNeverMerge,
    /// A new identity gets no vote until it has caught up.
    NewIdentityCatchesUp,
    /// The second process with a journal's identity or a member's name is refused.
    OneProcessPerIdentity,
    /// A voter that has lost records to damage does not pass for one that never had them.
    DamageIsNotLess,
    /// A leader hands over if a follower waits for records that are damaged there, and deleted elsewhere.
    DamagedLeaderHandsOver,
    /// A leader tells a follower that its next records are gone until that asks for a transfer.
    GoneIsRepeated,
    /// A reader is not told that it starts past the journal's end on the word of a leader that may have been replaced.
    EndIsProved,
    /// A founder that pledges itself anew drops its campaign and its vote.
    VotesStayInTheirFounding,
    /// A follower that has lost touch with its leader does not reuse the number of a request for a transfer.
    RequestsAreNew,
    /// A sender forgets where the journal held its messages when the journal is cut.
    CutIsNotStable,
    /// A sender keeps its messages until they are committed, and sends them again to each new leader.
    SendersKeepUncommitted,
    /// A replica's snapshot has its sessions.
    SnapshotKeepsSessions,
    /// It has their unacknowledged replies and pushes.
    SnapshotKeepsOutput,
    /// It has the timers.
    SnapshotKeepsTimers,
    /// A timer that is due gets an entry to fire at, even if a record without entries has its time.
    TimersGetEntries,
    /// A snapshot is not deleted while the application loads it.
    LoadingHoldsSnapshot,
    /// A leader hands over during a save that it expected to be quick, and that is not.
    LongSaveHandsOver,
    /// A leader that has no snapshot that a replica in need can use saves another.
    LostSnapshotsAreSavedAgain,
    /// A session ends by an entry of the journal, and never by a replica's own clock.
    ExpiryByEntries,
    /// A client whose session has ended is not given another in its place.
    SessionsNeverReopen,
}

macro_rules! marks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A rare branch.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Mark { $($(#[$doc])* $name,)* }

        #[cfg(test)]
        impl Mark {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

marks! {
    /// A message waited for its stamp.
    StampWaited,
    /// The token holder found the order log full.
    OrderLogFull,
    /// A probe revealed a lost tail.
    TailFound,
    /// A repair was asked for again.
    RepairRepeated,
    /// A claim was refused because too much waited for the engine.
    FarAhead,
    /// A leave waited for a claim that was open.
    LeaveAwaitedClaim,
    /// A leave waited for the first view.
    LeaveAwaitedView,
    /// A window shrank.
    Congested,
    /// A window went on without a silent receiver.
    Laggard,
    /// A member entered a flush while it had a laggard.
    LaggardInFlush,
    /// A proposer adopted an accepted proposal.
    AdoptedProposal,
    /// A ballot lost to a higher one.
    Outbid,
    /// A finish ignored the end of the order log.
    TruncatedOrderLog,
    /// A finish ordered messages by rank.
    OrderedByRank,
    /// A finish dropped a whole frame whose causes were lost.
    DroppedOrphan,
    /// Bytes of a view were served after its end.
    ServedOldView,
    /// A member that promised was left out for its bad links.
    DroppedForBadLink,
    /// A member could not map the rings for a joiner.
    JoinerHeldBack,
    /// A joiner lost its donor.
    DonorLost,
    /// A joiner or listener gave up on a donor that wrote nothing.
    DonorSilent,
    /// A donor buffered state, because the group waited for its application.
    DonorBuffered,
    /// A joiner's backlog was full.
    BacklogFull,
    /// An excluded member discarded gated runs.
    DiscardedGated,
    /// A closed port or a restart exposed a failure before the time-out.
    FastSuspicion,
    /// A member left because its application was slow.
    SlowExcluded,
    /// A member or listener left because its events were dropped.
    EventsDropped,
    /// A joiner that may have missed its admission took a new incarnation.
    Reincarnated,
    /// Survivors refounded.
    Refounded,
    /// A new lineage could not rule out that history was lost.
    HistoryInDoubt,
    /// A proposal would have gone below the floor.
    FloorHeld,
    /// The last holder put off its leave for a joiner.
    LeaveWaitedForTransfer,
    /// Members without state gave up a lineage whose holders had all restarted.
    StateLost,
    /// A peer was heard, but answered no ping.
    UnicastDoubted,
    /// A lineage lost to another.
    LineageLost,
    /// A member fell back to unicast.
    UnicastFallback,
    /// A path turned out to take only smaller datagrams.
    PathShrank,
    /// A causal message waited for its causes in another group.
    Fenced,
    /// A member took over shared work.
    TookOver,
    /// A client's retry had been delivered before.
    RetryRecognised,
    /// A member was too young to tell whether it had.
    RetryInDoubt,
    /// A view ended before a relayed request was delivered in it.
    RelayedAgain,
    /// A listener was dismissed for falling behind.
    ListenerBehind,
    /// A follower was sent the journal at its own pace.
    FollowerFed,
    /// A follower needed records that its leader no longer retained.
    FollowerPastRetention,
    /// A follower cut records that its new leader did not have.
    TailCut,
    /// A voter was removed, because its name had a new identity or its journal had ended.
    VoterReplaced,
    /// A leader asked another voter to take over.
    HandedOver,
    /// Damaged records were fetched from a peer.
    DamageRepaired,
}

#[cfg(test)]
thread_local! {
    pub static BROKEN: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
    pub static OUT_OF_MEMORY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    pub static REACHED: std::cell::RefCell<std::collections::BTreeMap<Mark, u64>> = Default::default();
}

/// Whether `rule` is in force: always, outside tests.
#[inline(always)]
pub fn obey(rule: Rule) -> bool {
    #[cfg(test)]
    if BROKEN.get() == Some(rule) {
        return false;
    }
    let _ = rule;
    true
}

/// Fails as the kernel would, while a test keeps the running process from mapping rings.
#[inline(always)]
pub fn may_map() -> std::io::Result<()> {
    #[cfg(test)]
    if OUT_OF_MEMORY.get() {
        return Err(std::io::ErrorKind::OutOfMemory.into());
    }
    Ok(())
}

/// Notes that a rare branch ran.
#[inline(always)]
pub fn reach(mark: Mark) {
    #[cfg(test)]
    REACHED.with_borrow_mut(|reached| *reached.entry(mark).or_default() += 1);
    let _ = mark;
}
