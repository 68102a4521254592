package proxy

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Request is the record of one request, in the API server's terms.
type Request struct {
	// Time is when the request arrived.
	Time time.Time
	// Verb is get, list, watch, create, update, patch, delete or deletecollection. A server-side apply is a patch.
	Verb string
	// Resource is the plural name. It is empty for discovery, /version, /readyz and their like.
	Resource                     string
	Group, Subresource           string
	Namespace, Name              string
	Path                         string
	Query                        url.Values
	DryRun                       bool
	ContentType, Accept          string
	Impersonated, Authentication string // the Impersonate-User header; the bearer token or the certificate's name

	// Status is 0 until an answer is sent.
	Status int
	// Bytes counts the body sent to the client so far.
	Bytes int64
	// Open is true until the request ends.
	Open bool
}

func (r Request) String() string {
	target := r.Path
	if query, _ := url.QueryUnescape(r.Query.Encode()); query != "" {
		target += "?" + query
	}
	return fmt.Sprintf("%s %s %s: %d", r.Time.Format("15:04:05.000"), r.Verb, target, r.Status)
}

// Requests prints as one request a line.
type Requests []Request

func (rs Requests) String() string {
	var b strings.Builder
	for _, r := range rs {
		b.WriteString("\n  " + r.String())
	}
	return b.String()
}

// Bytes sums the bodies sent to the client.
func (rs Requests) Bytes() int64 {
	var sum int64
	for _, r := range rs {
		sum += r.Bytes
	}
	return sum
}

// Match selects requests. Where several are given a request must pass all, and none selects every request.
type Match func(Request) bool

// Verb matches any of the verbs.
func Verb(verbs ...string) Match {
	return func(r Request) bool { return slices.Contains(verbs, r.Verb) }
}

// Resource matches any of the plural names, with or without a subresource.
func Resource(resources ...string) Match {
	return func(r Request) bool { return slices.Contains(resources, r.Resource) }
}

// Subresource matches a subresource, or with "" the object itself.
func Subresource(name string) Match { return func(r Request) bool { return r.Subresource == name } }

// Namespace matches requests within a namespace.
func Namespace(name string) Match { return func(r Request) bool { return r.Namespace == name } }

// Name matches requests for one object. A create carries no name in its path.
func Name(name string) Match { return func(r Request) bool { return r.Name == name } }

// Not inverts a match.
func Not(m Match) Match { return func(r Request) bool { return !m(r) } }

// First matches the first n requests that it is asked about. Give it last, to limit a fault to n requests.
func First(n int64) Match {
	var seen atomic.Int64
	return func(Request) bool { return seen.Add(1) <= n }
}

// Discovery matches requests for the lists of groups and resources.
func Discovery(r Request) bool { return r.Resource == "" && strings.HasPrefix(r.Path, "/api") }

// Open matches requests that have not ended.
func Open(r Request) bool { return r.Open }

// Write matches requests that try to change something. Dry runs and access reviews do not.
func Write(r Request) bool {
	review := r.Group == "authorization.k8s.io" || r.Group == "authentication.k8s.io"
	return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" && !r.DryRun && !review
}

func matches(r Request, all []Match) bool {
	return !slices.ContainsFunc(all, func(m Match) bool { return !m(r) })
}

func describe(req *http.Request, path string) Request {
	r := Request{
		Time: time.Now(), Path: path, Query: req.URL.Query(), Open: true,
		ContentType: req.Header.Get("Content-Type"), Accept: req.Header.Get("Accept"),
		Impersonated:   req.Header.Get("Impersonate-User"),
		Authentication: strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "),
	}
	if certs := req.TLS.PeerCertificates; len(certs) > 0 {
		r.Authentication = certs[0].Subject.CommonName
	}
	r.DryRun = r.Query.Has("dryRun")
	r.locate(strings.Split(strings.Trim(path, "/"), "/"))
	r.Verb = r.verb(req.Method)
	return r
}

func (r *Request) locate(parts []string) {
	switch {
	case len(parts) > 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) > 1 && parts[0] == "apis":
		r.Group, parts = parts[1], parts[min(3, len(parts)):]
	default:
		return
	}
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
}

func (r *Request) verb(method string) string {
	collection := r.Resource != "" && r.Name == ""
	switch watch := r.Query.Get("watch"); {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodDelete && collection:
		return "deletecollection"
	case method == http.MethodGet && (watch == "true" || watch == "1"):
		return "watch"
	case method == http.MethodGet && collection:
		return "list"
	}
	return strings.ToLower(method)
}
