package propagate

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"hanse.dev/hanse/api/v1alpha1"
)

// jobLog remembers a parent's Jobs by name. A finished Job may be removed, and must not be taken for drift.
type jobLog map[string]v1alpha1.JobStatus

func newJobLog(stored []v1alpha1.JobStatus) jobLog {
	var log jobLog
	for _, job := range stored {
		log.put(job)
	}
	return log
}

func (l *jobLog) put(job v1alpha1.JobStatus) {
	if *l == nil {
		*l = jobLog{}
	}
	(*l)[job.Name] = job
}

func (l jobLog) list() []v1alpha1.JobStatus {
	return slices.SortedFunc(maps.Values(l), func(a, b v1alpha1.JobStatus) int { return cmp.Compare(a.Name, b.Name) })
}

// keepOnly forgets the Jobs that are no longer desired.
func (l jobLog) keepOnly(desired map[Ref]bool) {
	if len(l) == 0 {
		return
	}
	names := map[string]bool{}
	for ref := range desired {
		names[ref.Namespace+"/"+ref.Name] = names[ref.Namespace+"/"+ref.Name] || ref.GroupKind() == jobKind
	}
	maps.DeleteFunc(l, func(name string, _ v1alpha1.JobStatus) bool { return !names[name] })
}

func jobPhase(r *record) v1alpha1.JobPhase {
	switch r.health.State {
	case v1alpha1.StateReady:
		return v1alpha1.JobComplete
	case v1alpha1.StateFailed:
		return v1alpha1.JobFailed
	default:
		return v1alpha1.JobStarted
	}
}

func (w *work) noteJob() {
	if w.ref.GroupKind() == jobKind {
		w.slot.jobs.put(v1alpha1.JobStatus{Name: w.key().String(), Hash: w.record.hash, Phase: jobPhase(w.record)})
	}
}

// noteJobDeparture reads the final state of a Job that went before a pass could see it finish.
func (w *work) noteJobDeparture(d departure) {
	switch phase := jobPhase(d.record); {
	case w.ref.GroupKind() != jobKind:
	case phase != v1alpha1.JobStarted:
		w.slot.jobs.put(v1alpha1.JobStatus{Name: w.key().String(), Hash: d.record.hash, Phase: phase})
	case d.witnessed:
		delete(w.slot.jobs, w.key().String())
	}
}

// jobRan gives the outcome of a Job that has run with this content and is gone or going.
func (w *work) jobRan() (outcome, bool) {
	job, known := w.slot.jobs[w.key().String()]
	if !known || w.ref.GroupKind() != jobKind || job.Hash != w.child.hash {
		return outcome{}, false
	}
	switch job.Phase {
	case v1alpha1.JobFailed:
		o := trouble(v1alpha1.StateFailed, v1alpha1.ReasonUnhealthy, "%s has failed and is gone; change it to run it again", w.ref)
		o.applied = true
		return o, true
	case v1alpha1.JobStarted:
		// Nobody saw it go. If it removes itself when it has finished, that is what it did.
		_, removesItself, _ := unstructured.NestedFieldNoCopy(w.child.Object().Object, "spec", "ttlSecondsAfterFinished")
		return ready, removesItself && w.record == nil
	default:
		return ready, true
	}
}
