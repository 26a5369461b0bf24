//! `parkwatch` with no command: the dashboard.

use super::{Failure, Outcome, load_watched, output};
use crate::app::{App, Options, Watch};
use crate::record::text::clean;
use crate::tui::Dashboard;

pub fn run(options: &Options) -> Outcome {
    let config = load_watched(options)?;
    let dashboard = Dashboard::new(&config).map_err(Failure::usage)?;
    let app = App::start(config, &Watch { alert_hook: true, ..Watch::everything() })?;
    let result = dashboard.run(&app);
    for hold in app.replays.holds().iter().filter(|hold| hold.ending.is_none()) {
        let id = clean(&hold.id);
        output::note(format!("Ending the batch in flight of {id}. To carry on: parkwatch replay resume {id}"));
    }
    app.stop();
    Ok(result?)
}
