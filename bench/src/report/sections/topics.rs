//! Topics: on test hosts, and in the simulator.

use crate::plot::{Axis, Plot, Scale};
use crate::report::cells::Unit::{Count, Millis, Percent, Times};
use crate::report::cells::{Table, rate, ratio, verdict};
use crate::report::runs::Run;
use crate::report::sheet::{Drawing, Sheet};

const fn linear(label: &str) -> Axis<'_> {
    Axis { label, scale: Scale::Linear }
}

pub fn speed(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["Messages a second", "vcast", "Cyclone DDS", "Ratio", "A `Fifo` group of vcast"]);
    for (name, size) in [("64 B", "64"), ("1 KiB", "1KiB")] {
        let job = format!("--network wire --sizes {size}");
        let vcast = sheet.rounds(Run::new(&format!("topic speed {job} --rounds 1 --seconds 0.4"), 6.0));
        let cyclone = sheet.rounds(Run::new(&format!("topic cyclone {job}"), 2.6));
        let (ours, theirs) = (vcast.median("topic_msgs_per_s/0"), cyclone.median("msgs_per_s/0"));
        sheet.compare_rates(ours, theirs, format!("Cyclone DDS delivers more messages of {name} than a topic."));
        table.row([
            name,
            &rate(&vcast, "topic_msgs_per_s/0"),
            &rate(&cyclone, "msgs_per_s/0"),
            &Times.show(ratio(ours, theirs)),
            &rate(&vcast, "group_msgs_per_s/0"),
        ]);
    }
    table.to_string()
}

pub fn stable(sheet: &mut Sheet<'_>) -> String {
    let rounds = sheet.rounds(Run::new("topic stable --subscribers 8 --asleep 70 --seconds 1", 5.5));
    let mut table = Table::new(["The slowest healthy subscriber", "Gets, of the offered rate"]);
    table.row(["In a topic", &Percent.show(rounds.median("topic_percent/0"))]);
    table.row(["In a `Fifo` group", &Percent.show(rounds.median("group_percent/0"))]);
    table.to_string()
}

pub fn bimodal(sheet: &mut Sheet<'_>) -> String {
    let rounds = sheet.rounds(Run::once("topic bimodal --trials 200", 5.0));
    let series = [("after gossip", "trials_after_gossip"), ("multicast alone", "trials_at_first")]
        .map(|(name, column)| rounds.series(name, "subscribers_reached", column));
    let plot = Plot {
        title: "How many get a message whose publisher dies",
        x: linear("subscribers that get the message"),
        y: Axis { label: "trials", scale: Scale::Log10 },
    };
    let mut table = Table::new(["After gossip, the message has reached", "All", "Some", "None"]);
    let trials = match rounds.column("trials_after_gossip")[..] {
        [none, ref some @ .., all] => [all, some.iter().sum(), none].map(Some),
        _ => [None; 3],
    };
    let [all, some, none] = trials.map(|count| Count.show(count));
    table.row(["Trials", &all, &some, &none]);
    table.to_string() + &sheet.draw(Drawing { name: "topic-bimodal", plot, series: series.into(), bars: true })
}

pub fn scale(sheet: &mut Sheet<'_>) -> String {
    let rounds = sheet.rounds(Run::once("topic scale --subscribers 50,250,1000 --messages 500", 14.0));
    let series = [
        ("mean subscriber", "mean_kb_per_s"),
        ("busiest subscriber", "busiest_kb_per_s"),
        ("publisher", "publisher_kb_per_s"),
    ];
    let series = series.map(|(name, column)| rounds.series(name, "subscribers", column));
    let plot = Plot {
        title: "Repair and gossip, as the audience grows",
        x: linear("subscribers"),
        y: linear("sent and received, kB/s"),
    };
    let missed = Count.show(rounds.column("missed").into_iter().reduce(|sum, missed| sum + missed));
    let image = sheet.draw(Drawing { name: "topic-scale", plot, series: series.into(), bars: false });
    format!("Messages that a subscriber missed, in all audiences together: {missed}.\n{image}")
}

pub fn distant(sheet: &mut Sheet<'_>) -> String {
    let rounds = sheet.rounds(Run::once("topic distant", 2.0));
    let mut table = Table::new(["Round trip", "The longest wait for a message", "Delivered", "Target"]);
    for row in 0..rounds.column("round_trip_ms").len() {
        let of = |column: &str| rounds.median(&format!("{column}/{row}"));
        let delivered = of("delivered_percent");
        table.row([
            &Millis.show(of("round_trip_ms")),
            &Millis.show(of("longest_delay_ms")),
            &Percent.show(delivered),
            &verdict("All", delivered.map(|percent| percent == 100.0)),
        ]);
    }
    table.to_string()
}

pub fn thin(sheet: &mut Sheet<'_>) -> String {
    let rounds = sheet.rounds(Run::once("topic thin --queue 128KiB", 1.0));
    let mut table = Table::new(["", "Delivered", "Bytes sent, over those of the messages", "Target"]);
    for (name, delivered, sent) in
        [("Frames", "delivered_percent/0", "sent_ratio/0"), ("History", "replayed_percent/0", "replay_sent_ratio/0")]
    {
        let sent = rounds.median(sent);
        table.row([name, &Percent.show(rounds.median(delivered)), &Times.show(sent), &Times.at_most(sent, 1.5)]);
    }
    table.to_string()
}
