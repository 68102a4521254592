package main

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// standIns simulate members, more than would fit as real API servers. One TLS server carries them all, each under its
// own path. They know only what the scenario needs: their identity, and ConfigMaps that one writer applies and nobody
// deletes. They validate nothing, filter nothing and answer in JSON.
type standIns struct {
	server  *httptest.Server
	members []*standIn
}

type standIn struct {
	name     string
	config   rest.Config
	observer observer
	hung     atomic.Bool

	mu      sync.Mutex
	version int
	objects map[string]*stored
	changed chan struct{} // closed and replaced by each write
}

// stored never changes once it is in objects.
type stored struct {
	corev1.ConfigMap
	created, version int
}

func startStandIns(n int) *standIns {
	s, byName, mux := &standIns{}, map[string]*standIn{}, http.NewServeMux()
	const object = "/api/v1/namespaces/{namespace}/configmaps/{name}"
	for route, handle := range map[string]func(*standIn, http.ResponseWriter, *http.Request){
		"GET /version": (*standIn).getVersion, "GET /api/v1": (*standIn).discover,
		"GET /api/v1/namespaces/{name}": (*standIn).getNamespace, "GET /api/v1/configmaps": (*standIn).listOrWatch,
		"GET " + object: (*standIn).get, "PATCH " + object: (*standIn).apply,
	} {
		mux.HandleFunc(strings.Replace(route, " /", " /{member}/", 1), func(w http.ResponseWriter, req *http.Request) {
			m := byName[req.PathValue("member")]
			if m.hung.Load() {
				<-req.Context().Done()
				return
			}
			w.Header().Set("Content-Type", "application/json")
			handle(m, w, req)
		})
	}
	for i := range n {
		m := &standIn{name: fmt.Sprintf("simulated-%04d", i), version: 1, objects: map[string]*stored{}, changed: make(chan struct{})}
		s.members, byName[m.name] = append(s.members, m), m
	}
	s.server = httptest.NewUnstartedServer(mux)
	s.server.EnableHTTP2, s.server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.server.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})
	for _, m := range s.members {
		m.config = rest.Config{Host: s.server.URL + "/" + m.name, BearerToken: "any", TLSClientConfig: rest.TLSClientConfig{CAData: ca}}
	}
	return s
}

// Config implements fleet.Cluster.
func (m *standIn) Config() *rest.Config { return rest.CopyConfig(&m.config) }

// send ignores errors: they mean that the client has gone.
func send(w io.Writer, value any) { _ = json.NewEncoder(w).Encode(value) }

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.WriteHeader(int(status.Code))
	send(w, status)
}

func (*standIn) getVersion(w http.ResponseWriter, _ *http.Request) {
	send(w, version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0-simulated"})
}

func (*standIn) discover(w http.ResponseWriter, _ *http.Request) {
	send(w, metav1.APIResourceList{GroupVersion: "v1", APIResources: []metav1.APIResource{
		{Name: "configmaps", Kind: "ConfigMap", Namespaced: true, Verbs: []string{"get", "list", "watch", "patch"}},
		{Name: "namespaces", Kind: "Namespace", Verbs: []string{"get"}},
	}})
}

func (m *standIn) getNamespace(w http.ResponseWriter, req *http.Request) {
	name := req.PathValue("name")
	send(w, as(req, &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(m.name + "-" + name)},
	}))
}

func wantsMetadata(req *http.Request) bool {
	return strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// as returns an object in the form that the client asks for.
func as(req *http.Request, object metav1.ObjectMetaAccessor) any {
	if !wantsMetadata(req) {
		return object
	}
	return metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
		ObjectMeta: *object.GetObjectMeta().(*metav1.ObjectMeta),
	}
}

func (m *standIn) get(w http.ResponseWriter, req *http.Request) {
	m.mu.Lock()
	object := m.objects[req.PathValue("name")]
	m.mu.Unlock()
	if object == nil {
		refuse(w, apierrors.NewNotFound(configMaps.GroupResource(), req.PathValue("name")))
		return
	}
	send(w, as(req, &object.ConfigMap))
}

func (m *standIn) apply(w http.ResponseWriter, req *http.Request) {
	object := &stored{}
	if err := json.NewDecoder(req.Body).Decode(&object.ConfigMap); err != nil {
		refuse(w, apierrors.NewBadRequest(err.Error()))
		return
	}
	object.ManagedFields = []metav1.ManagedFieldsEntry{appliedFields(req.URL.Query().Get("fieldManager"), &object.ConfigMap)}
	object.Namespace, object.UID = req.PathValue("namespace"), types.UID(m.name+"-"+object.Name)

	m.mu.Lock()
	old := m.objects[object.Name]
	conflict := old != nil && object.ResourceVersion != "" && object.ResourceVersion != old.ResourceVersion
	if !conflict && !req.URL.Query().Has("dryRun") {
		m.version++
		object.created, object.version, object.ResourceVersion = m.version, m.version, strconv.Itoa(m.version)
		if old != nil {
			object.created = old.created
		}
		m.objects[object.Name] = object
		close(m.changed)
		m.changed = make(chan struct{})
		m.observer.note(object.Name, object.Data["revision"])
	}
	m.mu.Unlock()

	if conflict {
		refuse(w, apierrors.NewConflict(configMaps.GroupResource(), object.Name, errors.New("the object has been modified")))
		return
	}
	if old == nil {
		w.WriteHeader(http.StatusCreated)
	}
	send(w, as(req, &object.ConfigMap))
}

// appliedFields is the entry that an API server records for the apply of a ConfigMap.
func appliedFields(manager string, object *corev1.ConfigMap) metav1.ManagedFieldsEntry {
	keys := func(values map[string]string) map[string]struct{} {
		set := map[string]struct{}{}
		for key := range values {
			set["f:"+key] = struct{}{}
		}
		return set
	}
	raw, _ := json.Marshal(map[string]any{ // maps of strings always encode
		"f:data":     keys(object.Data),
		"f:metadata": map[string]any{"f:annotations": keys(object.Annotations), "f:labels": keys(object.Labels)},
	})
	fields, now := &metav1.FieldsV1{}, metav1.Now()
	fields.SetRawBytes(raw)
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: "v1", Time: &now, FieldsType: "FieldsV1", FieldsV1: fields,
	}
}

// since returns the objects written after a version, oldest first. Writes to one object that nobody saw in between count as one.
func (m *standIn) since(version int) (objects []*stored, now int, changed <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, object := range m.objects {
		if object.version > version {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b *stored) int { return cmp.Compare(a.version, b.version) })
	return objects, m.version, m.changed
}

func (m *standIn) listOrWatch(w http.ResponseWriter, req *http.Request) {
	if req.URL.Query().Has("watch") {
		m.watch(w, req)
		return
	}
	objects, now, _ := m.since(0)
	items := make([]any, len(objects))
	for i, object := range objects {
		items[i] = as(req, &object.ConfigMap)
	}
	list := map[string]any{"apiVersion": "v1", "kind": "ConfigMapList", "metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(now)}, "items": items}
	if wantsMetadata(req) {
		list["apiVersion"], list["kind"] = "meta.k8s.io/v1", "PartialObjectMetadataList"
	}
	send(w, list)
}

func (m *standIn) watch(w http.ResponseWriter, req *http.Request) {
	seen, versionErr := strconv.Atoi(req.URL.Query().Get("resourceVersion"))
	seconds, timeoutErr := strconv.Atoi(req.URL.Query().Get("timeoutSeconds"))
	if err := errors.Join(versionErr, timeoutErr); err != nil {
		refuse(w, apierrors.NewBadRequest("a simulated watch needs a version and a timeout: "+err.Error()))
		return
	}
	for timeout := time.After(time.Duration(seconds) * time.Second); ; {
		objects, now, changed := m.since(seen)
		for _, object := range objects {
			kind := watch.Modified
			if object.created > seen {
				kind = watch.Added
			}
			send(w, map[string]any{"type": kind, "object": as(req, &object.ConfigMap)})
		}
		seen = now
		w.(http.Flusher).Flush()
		select {
		case <-changed:
		case <-timeout:
			return
		case <-req.Context().Done():
			return
		}
	}
}
