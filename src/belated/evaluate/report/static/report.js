"use strict";

for (const figure of document.querySelectorAll("figure[data-chart]")) {
  const chart = JSON.parse(figure.dataset.chart);
  (chart.kind === "threshold" ? exploreThreshold : Charts.draw)(figure, chart);
}
