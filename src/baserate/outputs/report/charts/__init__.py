"""Each chart as Plotly JSON, which the page and a notebook draw alike."""
