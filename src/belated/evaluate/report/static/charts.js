"use strict";

// Draws a chart in a <figure>, with its title and legend, and keeps it fitted to the page.
// Besides the kinds in figures.js there are two with a switch:
//   views    views: [chart, each with a `name`]
//   quality  x, series: [{name, colour, windows}], from the windows of a model's metrics
const Charts = (() => {
  const { element } = Format;
  const QUALITY = {
    log_loss: "Log loss",
    accuracy: "Accuracy",
    auc: "AUC",
    brier: "Brier",
    concordance: "Concordance",
    mae: "MAE",
    rmse: "RMSE",
    pinball: "Pinball",
  };
  const UNITS = { accuracy: "share", mae: "amount", rmse: "amount", pinball: "amount" };
  const GAINS = ["accuracy", "auc", "concordance"];
  const MOST_TICKS = 9;
  const shown = new Map(); // figure -> {chart, view, width}

  function qualityViews({ x, series }) {
    const span = (window) =>
      `rows ${Format.count(window.first_row)} to ${Format.count(window.last_row)}`;
    const points = ({ windows, ...rest }, read) => ({
      ...rest,
      x: windows.map((window) => window.x),
      y: windows.map((window) => read(window) ?? null),
      spans: windows.map(span),
    });
    return Object.entries(QUALITY)
      .filter(([key]) => series[0].windows.some((window) => key in window))
      .map(([key, name]) => ({
        kind: "lines",
        name,
        title: `${name}, ${GAINS.includes(key) ? "higher" : "lower"} is better`,
        x,
        y: { unit: UNITS[key] ?? "score", skips_warm_up: ["log_loss", "mae"].includes(key) },
        series: [
          ...series.map((one) => points(one, (window) => window[key])),
          ...series.map((one) => ({
            ...points(one, (window) => window.estimate?.[key]),
            name: `estimate for ${one.name}`,
            isEstimate: true,
          })),
        ].filter((one) => one.y.some(Number.isFinite)),
      }))
      .filter((view) => view.series.length);
  }

  function legend(entries) {
    const names = Format.names(
      entries.map((entry) => entry.name),
      40,
    );
    return entries.map(({ colour, swatch, isEstimate }, at) => {
      const line = isEstimate ? "hollow" : Figures.dash(colour);
      const key = element("i", { className: swatch ? "swatch" : line });
      key.style.color = swatch ?? Figures.paint(colour);
      return element("span", {}, key, element("bdi", {}, names[at]));
    });
  }

  // The buttons outlive a redraw, so that one that has the focus keeps it.
  function setSwitch(figure, state, views, chosen) {
    const holder = figure.querySelector(".switch");
    const names = Format.names(views.length > 1 ? views.map((view) => view.name) : [], 24);
    if (JSON.stringify(names) !== JSON.stringify([...holder.children].map((b) => b.textContent))) {
      holder.replaceChildren(
        ...names.map((name, at) =>
          element(
            "button",
            {
              type: "button",
              onclick() {
                state.view = at;
                render(figure);
              },
            },
            name,
          ),
        ),
      );
    }
    [...holder.children].forEach((button, at) => (button.ariaPressed = views[at] === chosen));
  }

  function render(figure) {
    const state = shown.get(figure);
    const { chart } = state;
    const views = chart.kind === "quality" ? qualityViews(chart) : (chart.views ?? [chart]);
    const view = views[state.view] ?? views[0];
    const plot = figure.querySelector(".plot");
    state.width = figure.clientWidth;
    if (!state.width) return;
    const { traces, legend: keys, ...layout } = Figures.kinds[view.kind](view, state.width);
    figure.querySelector(".title").textContent = plot.ariaLabel = view.title;
    figure.querySelector(".legend").replaceChildren(...legend(keys ?? view.series ?? []));
    setSwitch(figure, state, views, view);
    const font = { family: Figures.style("--font"), size: 12, color: Figures.style("--muted") };
    Plotly.react(
      plot,
      traces,
      {
        ...layout,
        width: state.width,
        font,
        margin: { l: 8, r: 16, t: 6, b: 24 },
        paper_bgcolor: "transparent",
        plot_bgcolor: "transparent",
        showlegend: false,
        dragmode: false,
        hovermode: "closest",
        hoverlabel: {
          align: "left",
          bgcolor: Figures.style("--card"),
          bordercolor: Figures.style("--muted"),
          font: { ...font, color: Figures.style("--text") },
        },
      },
      { displayModeBar: false },
    );
    mendTicks(plot, layout.xaxis.nticks);
  }

  // On a narrow axis, plotly's round steps can leave one tick, or labels that run together.
  function mendTicks(plot, most) {
    const labels = () =>
      [...plot.querySelectorAll(".xtick text")]
        .filter((label) => label.textContent.trim())
        .map((label) => label.getBoundingClientRect());
    for (let nticks = most + 1; nticks <= MOST_TICKS && labels().length < 2; nticks++) {
      Plotly.relayout(plot, { "xaxis.nticks": nticks });
    }
    if (labels().some((box, at, all) => at && box.left < all[at - 1].right + 2)) {
      Plotly.relayout(plot, { "xaxis.ticklabelstep": 2 });
    }
  }

  const sizes = new ResizeObserver((entries) =>
    requestAnimationFrame(() => {
      for (const { target } of entries) {
        if (target.clientWidth !== shown.get(target).width) render(target);
      }
    }),
  );
  const renderAll = () => shown.forEach((_, figure) => render(figure));
  for (const query of ["(prefers-color-scheme: dark)", "print"]) {
    matchMedia(query).addEventListener("change", renderAll);
  }

  function draw(figure, chart) {
    if (!shown.has(figure)) {
      const parts = ["title", "switch"].map((className) => element("span", { className }));
      figure.replaceChildren(
        element("figcaption", {}, ...parts),
        element("div", { className: "plot", role: "img" }),
        element("div", { className: "legend" }),
      );
      shown.set(figure, { view: 0 });
      sizes.observe(figure);
    }
    shown.get(figure).chart = chart;
    render(figure);
  }

  return { draw };
})();
