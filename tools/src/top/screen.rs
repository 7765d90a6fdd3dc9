//! The live screen.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Cell, Paragraph, RenderDirection, Row, Sparkline, Table, TableState, Wrap};
use ratatui::{DefaultTerminal, Frame};

use super::journal::{COPY_TITLES, Journal};
use super::report::{Group, Node, Report};
use super::tables::{self, GROUP_TITLES, MEMBER_TITLES};
use crate::finding::Level;
use crate::table;
use crate::text::{bytes, count, inert};

const HISTORY: usize = 256;
const SPARK_WIDTH: usize = 14;
/// Below this width, the columns that matter least make way.
const WIDE: u16 = 116;

/// A group's bytes a second, out and in, the latest first.
type History = VecDeque<[u64; 2]>;

pub struct Screen {
    report: Report,
    /// What to say while there is no node.
    vacant: String,
    histories: HashMap<(PathBuf, u32), History>,
    groups: TableState,
    first_member: usize,
}

/// Shows reports until the user quits or it is `stopped`.
pub fn run(reports: &Receiver<Result<Report>>, vacant: String, stopped: &AtomicBool) -> Result<()> {
    let report = reports.recv()?;
    let groups = TableState::new().with_selected(0);
    let mut screen = Screen { report: report?, vacant, histories: HashMap::new(), groups, first_member: 0 };
    let outcome = screen.show(&mut ratatui::try_init()?, reports, stopped);
    ratatui::try_restore()?;
    outcome
}

fn colour(level: Option<Level>) -> Color {
    match level {
        Some(Level::Fail) => Color::LightRed,
        Some(Level::Warn) => Color::Yellow,
        _ => Color::Reset,
    }
}

fn panel(title: String) -> Block<'static> {
    let title = Span::styled(format!(" {title} "), Style::new().fg(Color::Reset).bold());
    Block::bordered().border_type(BorderType::Rounded).border_style(Color::DarkGray).title(title)
}

/// Makes a table without the columns that are `dropped`. The last column takes the room that is left.
fn table<'a>(titles: &[&'a str], rows: Vec<(Vec<String>, Color)>, dropped: &[usize]) -> Table<'a> {
    fn kept<T>(cells: impl IntoIterator<Item = T>, dropped: &[usize]) -> impl Iterator<Item = T> {
        cells.into_iter().enumerate().filter(|(column, _)| !dropped.contains(column)).map(|(_, cell)| cell)
    }
    let (cells, colours): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    // A floor keeps figures from shifting their neighbours at each refresh.
    let floor =
        |title: &str| if title == "window" { 19 } else { 8 * usize::from(title.contains("/s") || title.len() > 5) };
    let widths =
        table::widths(titles, &cells).into_iter().zip(titles).map(|(width, title)| width.max(floor(title)).min(24));
    let mut widths: Vec<_> = kept(widths, dropped).map(|width| Length(width as u16)).collect();
    widths.pop();
    widths.push(Fill(1));
    let rows =
        cells.into_iter().zip(colours).map(|(row, colour)| Row::new(kept(row, dropped).map(Cell::from)).fg(colour));
    Table::new(rows, widths).header(Row::new(kept(titles.iter().copied(), dropped)).cyan()).column_spacing(2)
}

fn spark(history: &History) -> String {
    let totals = || history.iter().take(SPARK_WIDTH).map(|[sent, received]| sent + received);
    let most = totals().max().unwrap_or(0).max(1);
    let bars = totals().rev().map(|total| ['▁', '▂', '▃', '▄', '▅', '▆', '▇'][(total * 6 / most) as usize]);
    format!("{:>SPARK_WIDTH$}", bars.collect::<String>())
}

impl Screen {
    fn show(
        &mut self,
        terminal: &mut DefaultTerminal,
        reports: &Receiver<Result<Report>>,
        stopped: &AtomicBool,
    ) -> Result<()> {
        let mut changed = true;
        while !stopped.load(Relaxed) {
            if std::mem::take(&mut changed) {
                terminal.draw(|frame| self.draw(frame))?;
            }
            if event::poll(Duration::from_millis(50))? {
                changed = true;
                if let Event::Key(key) = event::read()? {
                    match key.code {
                        KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                        KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                        KeyCode::Down | KeyCode::Char('j') => self.groups.select_next(),
                        KeyCode::Up | KeyCode::Char('k') => self.groups.select_previous(),
                        KeyCode::PageDown => self.first_member += 8,
                        KeyCode::PageUp => self.first_member = self.first_member.saturating_sub(8),
                        _ => {}
                    }
                }
            }
            if let Ok(report) = reports.try_recv() {
                self.update(report?);
                changed = true;
            }
        }
        Ok(())
    }

    fn update(&mut self, report: Report) {
        let histories = report.groups().map(|(node, group)| {
            let key = (node.file.clone(), group.state.slot);
            let mut history = self.histories.remove(&key).unwrap_or_default();
            history.truncate(HISTORY - 1);
            history.push_front([group.bytes_sent_per_s as u64, group.bytes_received_per_s as u64]);
            (key, history)
        });
        self.histories = histories.collect();
        self.report = report;
    }

    fn history(&self, node: &Node, group: &Group) -> &History {
        static NONE: History = History::new();
        self.histories.get(&(node.file.clone(), group.state.slot)).unwrap_or(&NONE)
    }

    fn draw(&mut self, frame: &mut Frame<'_>) {
        let (area, total) = (frame.area(), self.report.groups().count());
        let chosen = self.groups.selected().unwrap_or(0).min(total.saturating_sub(1));
        self.groups.select(Some(chosen));
        let members = self.report.groups().nth(chosen).map_or(0, |(_, group)| {
            group.journal.as_ref().map_or(group.members.len(), |journal| journal.state.copies.len())
        });
        self.first_member = self.first_member.min(members.saturating_sub(1));
        let share = |rows: usize| Length((rows.max(1) + 3).min(usize::from(area.height) / 3) as u16);
        let charts = Length(if area.height >= 28 { 6 } else { 0 });
        let [groups, charts, members, findings] =
            Layout::vertical([share(total), charts, share(members), Fill(1)]).areas(area);

        self.draw_groups(frame, groups);
        if let Some((node, group)) = self.report.groups().nth(chosen) {
            self.draw_charts(frame, charts, node, group);
            self.draw_members(frame, members, node, group);
        }
        self.draw_findings(frame, findings);
    }

    fn draw_groups(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let block = panel(format!("vcast top: {} on this host", count(self.report.nodes.len(), "node")));
        if self.report.nodes.is_empty() {
            return frame.render_widget(Paragraph::new(&*self.vacant).wrap(Wrap { trim: true }).block(block), area);
        }
        let rows = self.report.groups().map(|(node, group)| {
            let mut row = tables::group_row(node, group);
            row.insert(7, spark(self.history(node, group)));
            (row, colour(group.findings.iter().map(|finding| finding.level).max()))
        });
        let mut titles = GROUP_TITLES.to_vec();
        titles.insert(7, "traffic");
        let table = table(&titles, rows.collect(), if area.width >= WIDE { &[] } else { &[5, 7, 8] });
        let table = table.row_highlight_style(Style::new().bold()).highlight_symbol("▸ ").block(block);
        frame.render_stateful_widget(table, area, &mut self.groups);
    }

    fn draw_charts(&self, frame: &mut Frame<'_>, area: Rect, node: &Node, group: &Group) {
        let areas: [Rect; 2] = Layout::horizontal([Fill(1); 2]).areas(area);
        for (side, (title, colour)) in [("out", Color::Green), ("in", Color::Blue)].into_iter().enumerate() {
            let shown = self.history(node, group).iter().take(areas[side].width.saturating_sub(2).into());
            let rates: Vec<u64> = shown.map(|rates| rates[side]).collect();
            let [now, most] =
                [rates.first(), rates.iter().max()].map(|rate| bytes(rate.map_or(0.0, |&rate| rate as f64)));
            let chart = Sparkline::default().data(&rates).direction(RenderDirection::RightToLeft).fg(colour);
            frame.render_widget(chart.block(panel(format!("{title} {now}/s, peak {most}/s"))), areas[side]);
        }
    }

    fn member_table(&self, area: Rect, group: &Group) -> Table<'static> {
        let rows = group.members.iter().skip(self.first_member).map(|member| {
            let holds_back = group.held_back_by.as_ref() == Some(&member.state.name);
            let level = if member.state.reachable { holds_back.then_some(Level::Warn) } else { Some(Level::Fail) };
            (tables::member_row(group, member), colour(level))
        });
        table(&MEMBER_TITLES, rows.collect(), if area.width >= WIDE { &[9] } else { &[1, 4, 6, 8, 9] })
    }

    fn copy_table(&self, journal: &Journal) -> Table<'static> {
        let copies = journal.state.copies.iter().skip(self.first_member);
        let rows = copies.map(|copy| (journal.row(copy), colour((!copy.present).then_some(Level::Warn))));
        table(&COPY_TITLES, rows.collect(), &[])
    }

    fn draw_members(&self, frame: &mut Frame<'_>, area: Rect, node: &Node, group: &Group) {
        let table = match &group.journal {
            Some(journal) => self.copy_table(journal),
            None => self.member_table(area, group),
        };
        let title = format!("{} as seen by {}", inert(&group.state.name), tables::node_line(node));
        let lines = [group.journal.as_ref().map(Journal::line), tables::sessions_line(group)];
        let footer: String = lines.iter().flatten().map(|line| format!(" {line} ")).collect();
        frame.render_widget(table.block(panel(title).title_bottom(footer)), area);
    }

    fn draw_findings(&self, frame: &mut Frame<'_>, area: Rect) {
        let (findings, mut lines) = (self.report.all_findings(), Vec::new());
        for (place, finding) in &findings {
            let level = Span::from(format!("{} ", finding.level)).fg(colour(Some(finding.level))).bold();
            lines.push(Line::from(vec![level, format!("{}: ", inert(place)).cyan(), inert(&finding.text).into()]));
            lines.extend(finding.fix.iter().map(|fix| Line::from(format!("     fix: {}", inert(fix))).dim()));
        }
        let keys = Line::from(" ↑↓ group  PgUp PgDn members  q quit ").right_aligned();
        let block = panel(count(findings.len(), "finding")).title_bottom(keys);
        frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }).block(block), area);
    }
}
