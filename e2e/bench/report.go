package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// figure is one row of the table, with a value from each run.
type figure struct {
	Scenario string    `json:"scenario"`
	Name     string    `json:"name"`
	Unit     string    `json:"unit,omitempty"`
	Values   []float64 `json:"values"`
	Median   float64   `json:"median"`

	// Against names what the values are compared with. Ratio is the median of the runs' own ratios.
	Against    string    `json:"against,omitempty"`
	References []float64 `json:"references,omitempty"`
	Ratios     []float64 `json:"ratios,omitempty"`
	Ratio      float64   `json:"ratio,omitempty"`

	// AtMost bounds the ratio if there is one, and else the median.
	AtMost *float64 `json:"atMost,omitempty"`
	Met    *bool    `json:"met,omitempty"`
}

type report struct {
	Kubernetes string    `json:"kubernetes"`
	Machine    string    `json:"machine"`
	Scale      float64   `json:"scale"`
	Flags      []string  `json:"flags,omitempty"`
	Profiled   bool      `json:"profiled,omitempty"`
	Figures    []*figure `json:"figures"`
}

func (b *bench) newReport() *report {
	return &report{
		Machine: fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version()),
		Scale:   b.scale, Flags: b.flags, Profiled: b.profiles != "",
	}
}

// add records one run's value of a figure.
func (r *report) add(scenario, name string, value float64, unit string) *figure {
	i := slices.IndexFunc(r.Figures, func(f *figure) bool { return f.Scenario == scenario && f.Name == name })
	if i < 0 {
		i, r.Figures = len(r.Figures), append(r.Figures, &figure{Scenario: scenario, Name: name, Unit: unit})
	}
	f := r.Figures[i]
	f.Values = append(f.Values, value)
	f.Median = median(f.Values)
	return f
}

// against compares the last value with a reference from the same run.
func (f *figure) against(name string, reference float64) *figure {
	f.Against = name
	f.References = append(f.References, reference)
	// CPU time comes in ticks, so a tiny run can measure none, and JSON has no infinity.
	f.Ratios = append(f.Ratios, f.Values[len(f.Values)-1]/max(reference, 1e-3))
	f.Ratio = median(f.Ratios)
	return f
}

func (f *figure) atMost(limit float64) {
	judged := f.Median
	if f.Against != "" {
		judged = f.Ratio
	}
	met := judged <= limit
	f.AtMost, f.Met = &limit, &met
}

func (r *report) print(out io.Writer) error {
	if len(r.Figures) == 0 {
		return nil
	}
	fmt.Fprintf(out, "\nKubernetes %s on %s. Medians; runs: %d.\n", r.Kubernetes, r.Machine, len(r.Figures[0].Values))
	if r.Scale != 1 || r.Profiled || len(r.Flags) > 0 {
		fmt.Fprintf(out, "Not the targets' conditions: scale %g, profiled %t, flags %q.\n", r.Scale, r.Profiled, r.Flags)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSCENARIO\tFIGURE\tVALUE\tSPREAD\tAGAINST\tRATIO\tTARGET\t")
	for _, f := range r.Figures {
		fmt.Fprintln(table, strings.Join(f.cells(), "\t"))
	}
	return table.Flush()
}

func (f *figure) cells() []string {
	var against, ratio, target, verdict string
	targetUnit := " " + f.Unit
	if f.Against != "" {
		against, ratio = fmt.Sprintf("%s %s %s", number(median(f.References)), f.Unit, f.Against), number(f.Ratio)+"x"
		if len(f.Ratios) > 1 {
			ratio += " (" + spread(f.Ratios) + ")"
		}
		targetUnit = "x"
	}
	if f.AtMost != nil {
		target, verdict = "<= "+strconv.FormatFloat(*f.AtMost, 'f', -1, 64)+targetUnit, "MISSED"
		if *f.Met {
			verdict = "met"
		}
	}
	return []string{f.Scenario, f.Name, number(f.Median) + " " + f.Unit, spread(f.Values), against, ratio, target, verdict}
}

func (r *report) save(path string) error {
	if path == "" || len(r.Figures) == 0 {
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func spread(values []float64) string {
	if len(values) < 2 {
		return ""
	}
	return number(slices.Min(values)) + " to " + number(slices.Max(values))
}

func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
