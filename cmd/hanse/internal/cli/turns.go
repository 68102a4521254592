package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"hanse.dev/hanse/api/v1alpha1"
	"hanse.dev/hanse/cmd/hanse/internal/output"
)

// printTurns sums up a parent's stages and shares, if it has any.
func printTurns(w io.Writer, status *v1alpha1.ParentStatus) {
	if s := status.Rollout; s != nil {
		var stages []string
		for _, stage := range s.Stages {
			switch {
			case stage.Name == s.Stage:
				stages = append(stages, stage.Name+": "+string(s.Phase))
			case stage.Revision == s.Revision:
				stages = append(stages, stage.Name+": passed")
			default:
				stages = append(stages, stage.Name+": at revision "+revisionText(stage.Revision))
			}
		}
		output.Linef(w, "Revision %d: %s", s.Revision, strings.Join(stages, "; "))
	}
	if s := status.Replicas; s != nil {
		output.Linef(w, "Replicas: %d/%d ready", s.Ready, s.Desired)
	}
}

// turnColumns returns the columns that a rollout and replicas add to a parent's table, and one row's cells in them.
func turnColumns(status *v1alpha1.ParentStatus, row v1alpha1.MemberStatus) (header []string, cells []output.Cell) {
	if status.Rollout != nil {
		header, cells = append(header, "REVISION"), append(cells, output.Cell{Text: revisionText(row.Revision)})
	}
	if status.Replicas != nil {
		header, cells = append(header, "REPLICAS"), append(cells, output.Cell{Text: shareText(row.Replicas)})
	}
	return header, cells
}

func revisionText(revision int64) string {
	if revision == 0 {
		return "none"
	}
	return strconv.FormatInt(revision, 10)
}

func shareText(s *v1alpha1.Share) string {
	switch {
	case s == nil:
		return "-"
	case s.Surplus > 0:
		return fmt.Sprintf("%d/%d ready, handing over %d", s.Ready, s.Desired, s.Surplus)
	}
	return fmt.Sprintf("%d/%d ready", s.Ready, s.Desired)
}
