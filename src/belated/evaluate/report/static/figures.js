"use strict";

// Each kind of chart as plotly's traces and layout. Every chart has a `title`, and:
//   lines        x: {title, unit}, y: {unit, skips_warm_up}, series: [{name, colour, x, y, isEstimate}]
//   band         x, series of amounts, band: {name, colour, x, low, high}
//   calibration  x, series
//   waits        clock, series, whose x are waits and whose y are cumulative shares
//   curves       as waits, and each series has `predicted`: [[wait, share]]
//   bars         unit, most, bars: [{name, colour, value, margin}], or `low` and `high`
//   strips       x, edges, strips: [{name, shares}]
// A unit names a function of Format. A colour is a number, or the name of a reference line.
const Figures = (() => {
  const COLOURS = 8;
  const DASHES = {
    majority: "dash",
    last_label: "dot",
    running_mean: "dash",
    last_value: "dot",
    kaplan_meier: "dash",
    ideal: "dash",
  };
  const TICKS = { share: "~%", count: "," };
  const DURATIONS = [
    1e-3, 0.01, 0.1, 1, 10, 60, 600, 1800, 3600, 7200, 14400, 28800, 86400, 172800,
  ].concat([7, 30, 90, 365, 3650].map((days) => days * 86400));

  const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const paint = (colour) =>
    style(typeof colour === "number" ? `--series-${colour % COLOURS}` : "--muted");
  const dash = (colour) => DASHES[colour] ?? "solid";
  // Plotly reads tags and entities in all of its text, links among them.
  const plain = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  const hover = (lines) => lines.filter(Boolean).map(plain).join("<br>");

  function axis({ title, unit, isLog }, more) {
    return {
      title: { text: plain(title ?? ""), standoff: 10, font: { size: 12 } },
      type: unit === "date" ? "date" : isLog ? "log" : "linear",
      ...(isLog && { dtick: 1 }),
      tickformat: TICKS[unit] ?? "",
      gridcolor: style("--grid"),
      zeroline: false,
      automargin: true,
      fixedrange: true,
      exponentformat: "e",
      ticks: "",
      tickangle: 0,
      ticklabelstandoff: 4,
      ...more,
    };
  }

  function namesAxis(names, width) {
    const longest = Math.max(16, Math.floor(width / 24));
    return axis(
      {},
      {
        tickvals: names.map((_, at) => at),
        ticktext: Format.names(names, longest).map(plain),
        tickfont: { color: style("--text") },
        range: [names.length - 0.5, -0.5],
        showgrid: false,
        automargin: "left",
      },
    );
  }

  function line(series, words, more) {
    const color = paint(series.colour);
    const isReference = typeof series.colour !== "number";
    return {
      x: series.x,
      y: series.y,
      mode: (isReference || series.isDense) && series.x.length > 1 ? "lines" : "lines+markers",
      line: { color, width: isReference ? 1.5 : 2.25, dash: dash(series.colour) },
      marker: { color, size: 5 },
      hovertext: series.y.map((y, at) =>
        hover([Format.name(series.name), ...words(series.x[at], y, at)]),
      ),
      hoverinfo: "text",
      ...(series.isEstimate && {
        mode: "markers",
        marker: { color, symbol: "circle-open", size: series.size },
      }),
      ...more,
    };
  }

  // A cold start, or the last label's loss, can dwarf the rest. That line then leaves the chart.
  function rangeAfterWarmUp(series) {
    const known = series.map((one) => one.y.filter(Number.isFinite));
    const later = known.flatMap((values, at) =>
      series[at].colour === "last_label" ? [] : values.slice(1),
    );
    const [low, high] = [Math.min(...known.flat()), Math.max(...later)];
    const isDwarfed = known.flat().length > 4 * series.length && Math.max(...known.flat()) > 2 * high;
    return isDwarfed && high > low
      ? [low - 0.1 * (high - low), high + 0.3 * (high - low)]
      : undefined;
  }

  function lines({ x, y, series }, width) {
    const words = (one) => (at, value, i) => [
      Format[y.unit](value),
      one.spans?.[i] ?? Format[x.unit](at),
    ];
    return {
      traces: series.map((one) => line(one, words(one))),
      xaxis: axis(x, { showgrid: false, nticks: Math.floor(width / 90) }),
      yaxis: axis(y, { range: y.skips_warm_up ? rangeAfterWarmUp(series) : undefined }),
      height: 300,
    };
  }

  // Where amounts lie on an axis. With a heavy tail it is linear near 0 and logarithmic beyond,
  // and leaves out any that are absurd.
  function amountScale(values, most) {
    const sizes = values.filter(Boolean).map(Math.abs).sort((a, b) => a - b);
    const [small, usual, large] = [0.1, 0.5, 0.9].map((at) => sizes[Math.floor(at * sizes.length)]);
    if (!(sizes.at(-1) > 10 * usual)) return { place: (value) => value, ticks: { nticks: most } };
    const unit = 10 ** Math.floor(Math.log10(Math.max(small, usual / 30)));
    const place = (value) => (value === null ? null : Math.asinh(value / unit));
    const shown = values.filter((value) => value !== null && Math.abs(value) <= 1000 * large);
    const range = [place(Math.min(...shown)) - 0.2, place(Math.max(...shown)) + 0.2];
    const step = Math.ceil((range[1] - range[0]) / Math.LN10 / most);
    const powers = Array.from({ length: 12 }, (_, at) => unit * 10 ** (step * (at + 1) - 1));
    const marks = [0, ...powers, ...powers.map((power) => -power)];
    return { place, ticks: { range, tickvals: marks.map(place), ticktext: marks.map(Format.amount) } };
  }

  function band({ x, series, band: area }, width) {
    const ends = area ? [area.low, area.high] : [];
    const across = Math.floor(width / 90);
    const up = amountScale([...series.flatMap((one) => one.y), ...ends.flat()], 7);
    // Both axes bend alike, so that the diagonal stays straight.
    const isSquare = x.unit === "amount";
    const along = isSquare ? up.place : (at) => at;
    const trace = (one, more) => {
      const words = (_, __, at) => [
        Format.amount(one.y[at]),
        `${isSquare ? "predicted " : ""}${Format[x.unit](one.x[at])}`,
      ];
      return line({ ...one, x: one.x.map(along), y: one.y.map(up.place) }, words, more);
    };
    const swatch = area && `${paint(area.colour)}38`;
    const edge = { mode: "lines", line: { width: 0 }, fillcolor: swatch };
    return {
      traces: [
        ...ends.map((y, at) => trace({ ...area, y }, { ...edge, fill: at ? "tonexty" : "none" })),
        ...series.map((one) => trace(one, !isSquare && !one.isEstimate && { mode: "lines" })),
      ],
      legend: area ? [...series, { name: area.name, swatch }] : series,
      xaxis: axis(x, {
        showgrid: isSquare,
        ...(isSquare && { ...up.ticks, range: undefined }),
        nticks: across,
      }),
      yaxis: axis({}, up.ticks),
      height: 340,
    };
  }

  function calibration({ x, series }) {
    const top = Math.min(1.02, 1.08 * Math.max(...series.flatMap((one) => [...one.x, ...one.y])));
    const words = (said, was) => [`said ${Format.share(said)}`, `was ${Format.share(was)}`];
    const ideal = { name: "Perfect", colour: "ideal", x: [0, 1], y: [0, 1] };
    return {
      traces: [...series.map((one) => line(one, words)), line(ideal, words, { hoverinfo: "skip" })],
      legend: [...series, ideal],
      xaxis: axis(x, { range: [-0.02 * top, top] }),
      yaxis: axis({ unit: "share" }, { range: [-0.02 * top, top] }),
      height: 340,
    };
  }

  function waits({ clock, series }, width) {
    const all = series.flatMap((one) => one.x).filter((wait) => wait > 0);
    // The axis starts where the first hundredth has come, since the very first can be far out.
    const starts = series.map((one) => one.x.find((wait, at) => wait > 0 && one.y[at] >= 0.01));
    const [low, high] = [
      Math.min(...starts.filter(Boolean), Math.max(...all)) / 1.6,
      Math.max(...all) * 1.6,
    ];
    const traces = series.map((one) => {
      const early = one.y.findLast((_, at) => one.x[at] <= low) ?? 0;
      const later = one.x.flatMap((wait, at) => (wait > low ? [at] : []));
      const x = [low, ...later.map((at) => one.x[at]), high];
      const y = [early, ...later.map((at) => one.y[at]), 1];
      const words = (wait, share) => [
        `${Format.share(share)} within ${Format.duration(wait, clock)}`,
      ];
      const trace = line({ ...one, x, y }, words, { mode: "lines" });
      return { ...trace, line: { ...trace.line, shape: "hv" } };
    });
    return {
      traces,
      xaxis: waitAxis(low, high, clock, width),
      yaxis: axis({ unit: "share" }, { range: [-0.02, 1.03] }),
      height: 280,
    };
  }

  function curves({ clock, series }, width) {
    const dots = series.flatMap((one) => one.predicted);
    const top = Math.max(...series.flatMap((one) => one.y), ...dots.map(([, share]) => share));
    const starts = series.map((one) => one.x.find((wait, at) => wait > 0 && one.y[at] >= top / 50));
    const marks = [...starts, ...dots.map(([wait]) => wait)].filter(Boolean);
    const high = 1.2 * (Math.max(...series.flatMap((one) => one.x), ...marks) || 1);
    const low = Math.min(...marks, high) / 1.6;
    const words = (verb) => (wait, share) => [
      `${verb} ${Format.share(share)} within ${Format.duration(wait, clock)}`,
    ];
    const observed = series.map((one) => {
      const later = one.x.flatMap((wait, at) => (wait > low ? [at] : []));
      const x = [low, ...later.map((at) => one.x[at])];
      const y = [one.y.findLast((_, at) => one.x[at] <= low) ?? 0, ...later.map((at) => one.y[at])];
      const trace = line({ ...one, x, y }, words("was"), { mode: "lines" });
      return { ...trace, line: { ...trace.line, shape: "hv" } };
    });
    const predicted = series.map((one) => {
      const [x, y] = [0, 1].map((part) => one.predicted.map((dot) => dot[part]));
      const trace = line({ ...one, x, y, isEstimate: true }, words("said"));
      return { ...trace, marker: { ...trace.marker, size: 10, line: { width: 2 } } };
    });
    return {
      traces: [...observed, ...predicted],
      legend: [...series.toReversed(), { name: "Predicted", colour: "ideal", isEstimate: true }],
      xaxis: waitAxis(low, high, clock, width),
      yaxis: axis({ unit: "share" }, { range: [-0.02 * top, 1.05 * top] }),
      height: 340,
    };
  }

  function waitAxis(low, high, clock, width) {
    const tickvals = waitTicks(low, high, clock, width);
    const ticktext = tickvals.map((wait) =>
      (clock === "number" ? Format.number : Format.duration)(wait, clock),
    );
    const range = [low, high].map(Math.log10);
    return axis({ title: "Wait (log scale)" }, { type: "log", range, tickvals, ticktext });
  }

  function waitTicks(low, high, clock, width) {
    const decades = Array.from({ length: 28 }, (_, at) => 10 ** (at - 7));
    const round = ["rows", "number"].includes(clock)
      ? decades.flatMap((ten) => [ten, 2 * ten, 5 * ten])
      : DURATIONS;
    const leastStep = (high / low) ** (80 / width);
    const ticks = [];
    for (const wait of round.filter((one) => one >= low && one <= high)) {
      if (!ticks.length || wait >= leastStep * ticks.at(-1)) ticks.push(wait);
    }
    const inner = (share) => Number((low * (high / low) ** share).toPrecision(2));
    return ticks.length > 1 ? ticks : [inner(0.15), inner(0.5), inner(0.85)];
  }

  function bars({ unit, most, bars: entries }, width) {
    const write = Format[unit];
    const ends = entries.map(({ value, margin, low, high }) =>
      Number.isFinite(margin) ? [value - margin, value + margin] : [low, high],
    );
    const range = ([low, high]) => Number.isFinite(low) && `${write(low)} to ${write(high)}`;
    const trace = {
      type: "bar",
      orientation: "h",
      x: entries.map((bar) => bar.value),
      y: entries.map((_, at) => at),
      width: 0.62,
      marker: { color: entries.map((bar) => paint(bar.colour)), opacity: 0.85 },
      error_x: {
        visible: ends.some(range),
        array: entries.map((bar, at) => ends[at][1] - bar.value),
        arrayminus: entries.map((bar, at) => bar.value - ends[at][0]),
        color: style("--text"),
        thickness: 1.25,
        width: 3,
      },
      hovertext: entries.map((bar, at) =>
        hover([Format.name(bar.name), write(bar.value), range(ends[at])]),
      ),
      hoverinfo: "text",
    };
    const zero = {
      zeroline: true,
      zerolinecolor: style("--muted"),
      nticks: Math.floor(width / 80),
    };
    return {
      traces: [trace],
      xaxis: axis(
        { unit },
        { ...zero, range: entries.some((bar) => bar.value) && !most ? undefined : [0, most ?? 1] },
      ),
      yaxis: namesAxis(
        entries.map((bar) => bar.name),
        width,
      ),
      height: 34 + 27 * entries.length,
    };
  }

  function strips({ x, edges, strips: entries }, width) {
    const trace = {
      type: "heatmap",
      x: edges,
      y: [...entries, null].map((_, at) => at - 0.5),
      z: entries.map((strip) => strip.shares),
      zmin: 0,
      zmax: 1,
      ygap: 6,
      colorscale: [
        [0, style("--grid")],
        [1, paint(0)],
      ],
      showscale: false,
      hovertext: entries.map(({ name, shares }) =>
        shares.map((share, at) =>
          hover([Format.name(name), Format.share(share), `from ${Format[x.unit](edges[at])}`]),
        ),
      ),
      hoverinfo: "text",
    };
    return {
      traces: [trace],
      legend: [
        { name: "Every row", swatch: paint(0) },
        { name: "No row", swatch: style("--grid") },
      ],
      xaxis: axis(x, { showgrid: false, nticks: Math.floor(width / 80) }),
      yaxis: namesAxis(
        entries.map((strip) => strip.name),
        width,
      ),
      height: 68 + 24 * entries.length,
    };
  }

  return { kinds: { lines, band, calibration, waits, curves, bars, strips }, style, paint, dash };
})();
