package cli

import (
	"bytes"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/output"
	"hanse.dev/hanse/cmd/hanse/internal/standing"
)

// result is the outcome of a command that changes one object.
type result struct {
	Object string `json:"object"`
	Result string `json:"result"`
}

func report(cmd *cobra.Command, format output.Format, r result) error {
	if format != "" {
		return format.Print(cmd.OutOrStdout(), r)
	}
	output.Linef(cmd.OutOrStdout(), "%s %s", r.Object, r.Result)
	return nil
}

// printForApply prints notes, and what kubectl apply takes: YAML documents, or one JSON object, which for several is a List.
// It prints all the objects or none.
func printForApply(cmd *cobra.Command, format output.Format, objects []runtime.Object, notes []string) error {
	for _, note := range notes {
		output.Linef(cmd.ErrOrStderr(), "Note: %s", note)
	}
	if format == output.JSON && len(objects) > 1 {
		return format.Print(cmd.OutOrStdout(), fields{"apiVersion": "v1", "kind": "List", "items": objects})
	}
	var text bytes.Buffer
	for i, o := range objects {
		if i > 0 {
			text.WriteString("---\n")
		}
		if err := format.Print(&text, o); err != nil {
			return err
		}
	}
	_, err := text.WriteTo(cmd.OutOrStdout())
	return err
}

var tones = map[standing.Trouble]output.Tone{standing.None: output.Good, standing.Waiting: output.Waiting, standing.NeedsPerson: output.Bad}

func standingCell(s standing.Standing) output.Cell {
	return output.Cell{Text: s.Reason, Tone: tones[s.Trouble]}
}

func stateCell(state v1alpha1.MemberState) output.Cell {
	return output.Cell{Text: string(state), Tone: tones[standing.OfState(state)]}
}
