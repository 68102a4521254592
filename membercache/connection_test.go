package membercache

import (
	"runtime"
	"testing"
	"weak"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// A member that is down gets a new connection with every attempt, so one that is kept makes memory grow without end.
func TestAClosedConnectionIsFreed(t *testing.T) {
	for name, config := range map[string]*rest.Config{
		"token": {Host: "https://member.invalid", BearerToken: "token"},
		"plugin": {Host: "https://member.invalid", ExecProvider: &clientcmdapi.ExecConfig{
			Command: "never-run", APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			conn, err := newConnection(t.Context(), New("a", Options{}), Config{REST: config})
			if err != nil {
				t.Fatal(err)
			}
			conn.close()
			left := weak.Make(conn)
			runtime.GC()
			if left.Value() != nil {
				t.Error("something still holds the closed connection")
			}
		})
	}
}
