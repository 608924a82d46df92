import queue
import subprocess
import threading
import time

items: queue.Queue[int] = queue.Queue()
consumer = threading.Thread(target=items.get)
consumer.start()
time.sleep(0.2)
subprocess.run(["sleep", "0.2"], check=True)
items.put(1)
consumer.join()
