//! `COPY … TO`. A file appears under its name only once the whole export has worked.

mod files;
mod rows;
mod scan;

use super::progress::Progress;
use super::{CopyError, CopyRequest, Table};
use crate::client::ClientError;
use crate::interrupt;
use crate::shell::Shell;
use crate::shell::types::each_row;
use crate::shell::words::expand_home;
use crate::terminal::counted;
use files::Files;
pub use rows::{RowWriter, ValueError};
use scan::Scan;

pub fn run(shell: &Shell, request: &CopyRequest, table: &Table) -> Result<(), CopyError> {
    let mut writer = RowWriter::new(table.columns.clone(), request.options.clone());
    writer.marks_far_times = true;
    let header = writer.header()?.to_vec();
    let path = request.file.as_deref().map(expand_home);
    let mut files = path.map(|path| Files::create(path, header.clone(), &request.options)).transpose()?;
    let mut sheet = shell.screen.open();
    let mut progress =
        if files.is_none() && sheet.is_terminal { Progress::hidden() } else { Progress::shown(Some(1)) };
    let mut scan = Scan::start(shell, table, &request.options)?;
    progress.bar.set_length(scan.ranges as u64);
    if files.is_none() {
        sheet.record(&header)?;
    }
    while sheet.is_wanted()
        && let Some(page) = scan.next(&shell.client)?
    {
        each_row(&page.rows, |values| match &mut files {
            Some(files) => files.write(writer.row(values)?),
            None => Ok(sheet.record(writer.row(values)?)?),
        })?;
        progress.bar.inc(page.ends_range.into());
        progress.add(page.rows.rows_num() as u64);
    }
    sheet.flush()?;
    if let Some(loss) = writer.loss.get() {
        progress.tell(format_args!("warning: {loss}"));
    }
    match files {
        _ if interrupt::is_pressed() => return Err(ClientError::Cancelled.into()),
        Some(files) => {
            if let Some(stale) = files.next_stale() {
                progress
                    .tell(format_args!("warning: {} is older, and no part of this export", stale.display()));
            }
            let place = format!(" to {}", counted(files.finish()?, "file"));
            progress.finish("Exported", &place);
        }
        None if sheet.is_wanted() => progress.finish("Exported", ""),
        None => {}
    }
    Ok(())
}
