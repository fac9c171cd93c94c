"""The report's style sheet, which suits any width from a phone's to a desktop's."""

from hrrasa_spark.report.markup import Html

STYLE = Html("""
.hrrasa { font: 14px/1.45 system-ui, sans-serif; color: #1a202c; background: #fff; max-width: 1100px;
          margin: auto; padding: 8px 14px; }
.hrrasa h1 { font-size: 24px; margin: 12px 0 2px; overflow-wrap: anywhere; }
.hrrasa h2 { font-size: 17px; margin: 26px 0 8px; border-bottom: 1px solid #cbd5e0; }
.hrrasa h3, .hrrasa figcaption { font-size: 14px; font-weight: 600; margin: 14px 0 4px;
                                 overflow-wrap: anywhere; }
.hrrasa .wide { overflow-x: auto; }
.hrrasa table { border-collapse: collapse; margin: 0; }
.hrrasa th, .hrrasa td { text-align: left; vertical-align: top; padding: 3px 14px 3px 0; background: #fff;
                         border-bottom: 1px solid #edf2f7; }
.hrrasa td { overflow-wrap: anywhere; min-width: 4.2em; unicode-bidi: plaintext; }
.hrrasa li { overflow-wrap: anywhere; margin: 3px 0; }
.hrrasa ul { margin: 0; padding-left: 20px; }
.hrrasa th, .hrrasa small { color: #4a5568; font-weight: 500; }
.hrrasa .row { display: flex; flex-wrap: wrap; gap: 8px 24px; }
.hrrasa .verdict { font-size: 16px; padding: 10px 14px; margin: 12px 0; border-radius: 6px;
                   background: #edf2f7; overflow-wrap: anywhere; }
.hrrasa .verdict li, .hrrasa .verdict p { font-size: 14px; margin: 4px 0 0; }
.hrrasa .pass { background: #c6f6d5; }
.hrrasa .fail { background: #fed7d7; }
.hrrasa .unproven { background: #feebc8; }
.hrrasa .task { min-width: min(340px, 100%); max-width: 100%; }
/* A task is as wide as its table, and the text above the table wraps to fit. */
.hrrasa .task h3, .hrrasa .task p { width: 0; min-width: 100%; }
.hrrasa .task p { margin: 2px 0; overflow-wrap: anywhere; }
.hrrasa .why { color: #7b341e; }
.hrrasa .slices svg { display: block; }
.hrrasa .slices td:first-child { min-width: 7em; }
.hrrasa .trend td, .hrrasa .whole { white-space: nowrap; }
.hrrasa .figure { width: 160px; overflow-wrap: anywhere; align-self: flex-end; }
.hrrasa .figure b { display: block; font-size: 26px; line-height: 1.2; }
.hrrasa figure { margin: 0; width: 340px; max-width: 100%; }
.hrrasa img { width: 100%; }
.hrrasa mark { background: #fde68a; }
""")
