// The verdict and the findings, and the way from each to its place on the timeline.

const [NOTES_SHOWN, LEADS_SHOWN] = [4, 3];

const SOURCES = {
    nsight_systems: 'Nsight Systems export',
    pytorch: 'PyTorch trace',
    pytorch_snapshot: 'PyTorch memory snapshot',
    raft: 'RAFT memory log',
    rmm: 'RMM log'
};

function showFinding(number, which = 0) {
    const occurrence = outline.findings[number].occurrences[which];
    const {causes, awaited, chart, moment_ns: time} = occurrence;
    const marked = [...causes, ...awaited];
    if (view.query) search(byId('search').value = '');
    for (const event of marked) trackOf(event).lane.group.isFolded = false;
    const isMemory = charts.includes(allCharts[chart]) || !hasLanes;
    showTab(isMemory ? 'memory' : 'timeline');
    if (charts.includes(allCharts[chart]))
        selectMoment(allCharts[chart], time);
    else
        select(0);
    change('finding', {finding: {number, which, occurrence, onlyItsLanes: !isMemory}});
    if (!isMemory) {
        scroller.scrollTop = 0;
        scrollToShow([causes[0], causes.at(-1), awaited[0]].map(placeOfEvent));
    }
    flyTo(...occurrence.view);
    // Side by side, the card comes into view. One above the other, the timeline does.
    const isStacked = byId('answer').offsetTop !== document.querySelector('main').offsetTop;
    const card = document.querySelectorAll('.finding')[number];
    (isStacked ? byId('timeline') : card).scrollIntoView({block: 'nearest'});
}

function writeBanner() {
    const {finding} = view, banner = byId('banner');
    document.querySelectorAll('.finding')
        .forEach((card, number) => card.setAttribute('aria-current', number === finding?.number));
    banner.hidden = !finding;
    if (!finding) return arrange();
    const {number, which, occurrence} = finding;
    const showLanes = el(
        'button', {onclick: () => change('finding', {finding: {...finding, onlyItsLanes: false}})},
        'Show all lanes');
    fill(
        banner, el('span.number', String(number + 1)), el('p', prose(occurrence.caption)),
        showLanes,
        outline.findings[number].occurrences.length > 1 &&
            choice(['Typical', 'Worst'], which, (other) => showFinding(number, other)),
        el('button.icon', {title: 'Clear (Esc)', onclick: leaveFinding}, icon('close')));
    arrange();
    showLanes.hidden = !sheet.hidesLanes;
}

function siteBlock(site, words, isFirst, caller, range) {
    if (!words.place && !words.through) return null;
    return el(
        '.site', {title: site.file ?? site.module},
        el('.place', el('span', words.place ?? words.through),
           site.size_bytes && el('b', sizeText(site.size_bytes)),
           site.is_swap && el('b', 'the swap'), site.is_loop && el('b', 'the loop'),
           site.is_switch && el('b', 'the setting'), site.is_worker && el('b', 'in a worker'),
           site.is_keeper && el('b', 'may keep them')),
        site.text && el('code.source', site.text),
        isFirst && words.place && words.through && el('small', `through ${words.through}`),
        isFirst && !site.line && range && !range.startsWith(words.place) &&
            el('small', `inside ${range}`),
        isFirst && caller && el('small', `called from ${caller}`),
        isFirst && words.place && !site.line && report.source === 'nostall' &&
            el('small', 'Build with -g to get the line.'));
}

function findingCard(finding, number) {
    const words = outline.findings[number];
    const caller = words.sites[finding.sites.findIndex((site) => site.is_caller)]?.place;
    const sites = present(finding.sites.map(
        (site, i) =>
            !site.is_caller && siteBlock(site, words.sites[i], !i, caller, finding.range)));
    // The line to edit is never folded away.
    const third = finding.sites.filter((site) => !site.is_caller)[2];
    const parts = ['is_loop', 'is_switch', 'is_worker', 'is_swap', 'is_keeper'];
    const shown = parts.some((part) => third?.[part]) ? 3 : 2;
    const percent = words.saving?.match(/\((\d+(?:\.\d+)?)%/)?.[1];
    const onclick = (event) => {
        const isSelecting = !getSelection().isCollapsed && !event.target.closest('button');
        if (!isSelecting && !event.target.closest('summary')) showFinding(number);
    };
    const isFatal = ['out_of_memory', 'hang'].includes(finding.kind);
    return el(
        isFatal ? 'article.finding.fatal' : 'article.finding', {onclick},
        el('h2',
           el('button', {title: 'Show it on the timeline'}, el('span.number', String(number + 1)),
              el('span', finding.title), icon('on'))),
        words.saving &&
            el('p.saving', el('span', prose(words.saving.replace(/^s/, 'S'))),
               percent && el('i.meter', {style: {'--share': percent / 100}})),
        sites.slice(0, shown),
        sites.length > shown &&
            el('details',
               el('summary',
                  plural(sites.length - shown, finding.sites[0].line ? 'more line' : 'more place')),
               sites.slice(shown)),
        el('p', prose(finding.detail)),
        el('p.advice', el('strong', 'Fix:'), ' ', prose(finding.advice)),
        words.footnote && el('p.footnote', prose(words.footnote)),
        words.try_command &&
            el('.site.trial', el('small', 'Try it, and compare:'), el('code', words.try_command),
               el('code', words.diff_command)));
}

function lead(title, figure, detail, onclick) {
    return el(
        'button.lead', {onclick}, el('.place', el('span', title), el('b', figure)),
        detail && el('small', detail));
}

// Where else to look: the peaks, and the longest waits that no finding explains.
function writeLeads() {
    const blamed =
        new Set(outline.findings.flatMap((words) => words.sites.map((site) => site.place)));
    const leastNs = (report.steps?.steady_ns ?? report.wall_ns) / 50;
    const waits =
        TABLES.waits.rows.filter((row) => row.wait_ns >= leastNs && !blamed.has(row.place));
    const toPeak = (chart) => {
        leaveFinding();
        showTab('memory');
        selectMoment(chart, chart.peak_ns);
        if (chart.peak_ns < view.start || chart.peak_ns > view.end) showWholeRun();
    };
    // Of the many GPUs or ranks that have a chart of one name, the highest stands for all.
    const highest = new Map();
    for (const chart of charts) {
        const key = `${chart.title}\n${chart.memory}`;
        if (chart.peak_bytes > (highest.get(key)?.peak_bytes ?? 0)) highest.set(key, chart);
    }
    const peaks = [...highest.values()];
    const sizes = report.pool_sizes.filter((size) => size.line && size.is_needed);
    fill(
        byId('leads'),
        waits.length && el('h2', report.findings.length ? 'Other long waits' : 'Longest waits'),
        waits.slice(0, LEADS_SHOWN)
            .map(
                (row) => lead(
                    row.place ?? row.call, durationText(row.wait_ns),
                    prose(`\`${row.call}\`, ${
                        row.count > 1 ? plural(row.count, 'time') :
                                        'once'}, waiting for ${row.reason}.`),
                    () => showWait(row))),
        peaks.length && el('h2', 'Memory peaks'),
        peaks.slice(0, 3 * LEADS_SHOWN)
            .map(
                (chart) => lead(
                    [swatch(chart.memory), chart.title, el('small', chart.note)],
                    sizeText(chart.peak_bytes),
                    present([
                        chart.mostReserved && `of ${sizeText(chart.mostReserved)} reserved`,
                        chart.peak_path && `in ${namesOnPath(chart.peak_path).join(' / ')}`
                    ]).join(', '),
                    () => toPeak(chart))),
        sizes.length && el('h2', 'Pool sizes that would serve this run'),
        sizes.map(
            (size) => el(
                '.site.pool-size',
                el('.place', el('span', size.name),
                   el('b', `${sizeText(size.initial_bytes)} to ${sizeText(size.maximum_bytes)}`)),
                el('code.source', size.line))));
}

// What puts the answer in doubt comes before it, and the rest after.
function writeNotes() {
    const isWarning = (note) => note.startsWith('Incomplete');
    const list = (notes, selector) => {
        const all = notes.map((note) => el(selector, note)), rest = all.slice(NOTES_SHOWN);
        return [
            all.slice(0, NOTES_SHOWN),
            rest.length && el('details', el('summary', plural(rest.length, 'more note')), rest)
        ];
    };
    const others = report.notes.filter((note) => !isWarning(note));
    fill(
        byId('warnings'),
        outline.trials.map(
            (text, i) =>
                el(report.trials[i].applied ? 'p.note.tried' : 'p.note.warning', prose(text))),
        report.exit_status && el('p.note', `The program exited with status ${report.exit_status}.`),
        list(report.notes.filter(isWarning), 'p.note.warning'));
    fill(byId('notes'), others.length && el('h2', 'About this profile'), list(others, 'p.note'));
}

function startFindings() {
    const command = report.command ?? SOURCES[report.source] ?? '',
          brief = command.replace(/(^| )\/\S*\/(?=\S)/g, '$1');
    document.title = present([brief.slice(0, 80), 'nostall report']).join(' – ');
    byId('command').textContent = brief;
    byId('command').title = command;
    fill(
        byId('verdict'),
        outline.verdict.trim()
            .split(/\n|(?<=\.) (?=[A-Z])/)
            .map((sentence) => el('span', prose(sentence), ' ')));
    writeNotes();
    fill(
        byId('findings'), report.findings.map(findingCard),
        outline.no_stall && el('p.note.clean', outline.no_stall));
    writeLeads();
    byId('colophon').textContent =
        `${plural(report.events, 'event')}. Written by nostall ${outline.version}.`;
    on('finding', writeBanner);
}
