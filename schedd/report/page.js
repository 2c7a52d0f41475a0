// A chart in a closed section has no width yet, so it is drawn when the section opens.
function drawVisibleCharts() {
  for (const source of document.querySelectorAll(".chart > script")) {
    if (source.closest("details:not([open])")) continue;
    const chart = source.parentElement;
    const { data, layout } = JSON.parse(source.textContent);
    source.remove();
    Plotly.newPlot(chart, data, layout, { responsive: true, displayModeBar: false });
  }
}

document.addEventListener("toggle", drawVisibleCharts, true);
drawVisibleCharts();
