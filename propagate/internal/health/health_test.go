package health

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"hanse.dev/hanse/api/v1alpha1"
)

func TestOf(t *testing.T) {
	const (
		job     = "apiVersion: batch/v1, kind: Job, "
		service = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
		claim   = "apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: late}, "
		custom  = "apiVersion: example.com/v1, kind: Widget, metadata: {generation: 2}, "
	)
	ready, waiting, failed := v1alpha1.StateReady, v1alpha1.StateProgressing, v1alpha1.StateFailed
	for object, want := range map[string]Status{
		job + "status: {active: 1, startTime: now}":                                   {waiting, "not complete", ""},
		job + "status: {conditions: [{type: Complete, status: 'True'}]}":              {ready, "", ""},
		job + "status: {conditions: [{type: Failed, status: 'True', message: oh}]}":   {failed, "oh", ""},
		service + "status: {conditions: [{type: Available, status: 'False'}]}":        {waiting, "not available", ""},
		service + "status: {conditions: [{type: Available, status: 'True'}]}":         {ready, "", ""},
		claim + "status: {phase: Pending}":                                            {waiting, "not bound", "late"},
		claim + "status: {phase: Bound}":                                              {ready, "", ""},
		claim + "metadata: {annotations: {volume.kubernetes.io/selected-node: node}}": {waiting, "", ""},
		custom + "status: {}":                             {waiting, "no status yet", ""},
		custom + "status: {observedGeneration: 1}":        {waiting, "generation", ""},
		custom + "status: {observedGeneration: 2}":        {ready, "", ""},
		custom + "status: {conditions: text}":             {waiting, "cannot be read", ""},
		"apiVersion: networking.k8s.io/v1, kind: Ingress": {ready, "", ""},
	} {
		o := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{"+object+"}"), &o.Object); err != nil {
			t.Fatal(err)
		}
		if got := Of(o, true); got.State != want.State || got.StorageClass != want.StorageClass || !strings.Contains(got.Message, want.Message) {
			t.Errorf("%s: got %+v, want %+v", object, got, want)
		}
		if got := Of(o, false); got != healthy {
			t.Errorf("%s: without a status subresource, got %+v", object, got)
		}
	}
}
